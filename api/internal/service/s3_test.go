//go:build deep

package service_test

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/bucket"
	"github.com/lazaret-sandbox/lazaret/api/internal/clamd"
	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
	"github.com/minio/minio-go/v7"
)

// A cloud is a world with a real clamd and a real bucket. A test can act just before a
// step of the scan, since both are reached through proxies that change nothing.
type cloud struct {
	*world
	t        *testing.T
	server   testkit.S3
	name     string
	receiver *receiver
	store    apps.Storage
	// admin reads and writes tags in any script, which minio-go does not.
	admin bucket.Bucket
	hook  atomic.Pointer[func(step string)]
}

func newCloud(t *testing.T, server testkit.S3, engine clamd.Address, versioned bool) *cloud {
	c := &cloud{t: t, server: server, name: "b" + digestOf(t.Name())[:20], receiver: newReceiver(t)}
	server.MakeBucket(t, c.name, versioned)
	c.before("", nil)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		step := r.In.Method
		if r.In.URL.Query().Has("tagging") {
			step += " tags"
		}
		(*c.hook.Load())(step)
		r.Out.URL.Scheme, r.Out.URL.Host = "http", string(server)
	}})
	t.Cleanup(proxy.Close)
	var err error
	c.admin, err = bucket.Open(apps.Storage{Endpoint: "http://" + string(server), Bucket: c.name, AccessKey: "admin", SecretKey: "admin"})
	testkit.Must(t, err)
	c.store = apps.Storage{Endpoint: proxy.URL, Bucket: c.name, Scan: true}
	c.world = emptyWorld(t, testkit.SQLite(t))
	c.realClamd = c.relay(engine)
	testkit.Must(t, testkit.Open(t, c.location).Migrate(t.Context()))
	c.as("lazaret")
	return c
}

func (c *cloud) as(user string, changes ...setting) {
	c.store.AccessKey, c.store.SecretKey = user, user
	c.world = c.start(append([]setting{unlimited, twoApps, c.receiver.receives, app(func(a *apps.App) { a.Storage = new(c.store) })}, changes...)...)
}

func (c *cloud) relay(engine clamd.Address) clamd.Address {
	listener, err := new(net.ListenConfig).Listen(c.t.Context(), "tcp", "127.0.0.1:0")
	testkit.Must(c.t, err)
	c.t.Cleanup(func() { listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			(*c.hook.Load())("scan")
			if far, err := new(net.Dialer).DialContext(c.t.Context(), "tcp", string(engine)); err == nil {
				go func() { _, _ = io.Copy(far, near); far.Close() }()
				go func() { _, _ = io.Copy(near, far); near.Close() }()
			}
		}
	}()
	return clamd.Address(listener.Addr().String())
}

// before acts once, ahead of the next such step.
func (c *cloud) before(step string, act func()) (acted *atomic.Bool) {
	acted = new(atomic.Bool)
	c.hook.Store(new(func(now string) {
		if now == step && acted.CompareAndSwap(false, true) {
			act()
		}
	}))
	return acted
}

func (c *cloud) put(key, content string) minio.UploadInfo {
	info, err := c.server.As(c.t, "uploader").PutObject(c.t.Context(), c.name, key, strings.NewReader(content), int64(len(content)), minio.PutObjectOptions{})
	if err != nil {
		c.t.Error(err)
	}
	return info
}

func (c *cloud) look(key string) bucket.Object {
	object, err := c.admin.Look(c.t.Context(), bucket.Key(key), 0)
	testkit.Must(c.t, err)
	return object
}

func (c *cloud) tags(key string) bucket.Tags {
	tags, err := c.admin.Tags(c.t.Context(), c.look(key))
	testkit.Must(c.t, err)
	return tags
}

func (c *cloud) setTags(key string, tags bucket.Tags) {
	testkit.Must(c.t, c.admin.SetTags(c.t.Context(), c.look(key), tags))
}

// settle works until the queue is empty, and gives the key's status.
func (c *cloud) settle(key string) answer {
	c.t.Helper()
	c.object(key)
	testkit.Eventually(c.t, "the queue is empty", func() bool {
		time.Sleep(50 * time.Millisecond)
		c.Advance(time.Second)
		c.work()
		return c.count("object_requests") == 0
	})
	return c.object(key)
}

func TestDeepObjectsInARealBucket(t *testing.T) {
	server := testkit.RealS3(t, map[string][]string{
		"lazaret": {"Read", "List", "Tagging"}, "uploader": {"Read", "Write", "Tagging"}, "untagging": {"Read", "List"}, "nobody": {"List"},
		"app": {"Read", "Write", "Tagging"},
	})
	signatures := t.TempDir()
	testkit.Signatures(t, signatures, "2026-01-01 00:00 UTC")
	engine := testkit.RealClamd(t, signatures)
	for name, test := range map[string]func(*testing.T, *cloud){
		"tags": verdictsLandAsTags, "overwrites": overwritesNeverShowTheOldVerdict, "collisions": collisionsAreToldApart,
		"forgeries": forgedTagsCountForNothing, "permissions": permissions, "policy": theDocsPolicy,
	} {
		for _, versioned := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " versioned=", versioned), func(t *testing.T) {
				c := newCloud(t, server, engine, versioned) // SeaweedFS drops other calls while it sets up a bucket.
				t.Parallel()
				test(t, c)
			})
		}
	}
}

func verdictsLandAsTags(t *testing.T, c *cloud) {
	own := bucket.Tags{"owner": "Zoë б", "kind": "a+b"}
	keys := map[string]string{"a b.pdf": "clean", "a+b.pdf": "infected", "dir/résumé 日本語 مرحبا.pdf": "clean", "a%2Bb&c=d?e#f": "infected"}
	etags := map[string]string{}
	for key, verdict := range keys {
		etags[key] = c.put(key, map[string]string{"clean": key, "infected": testkit.EICAR}[verdict]).ETag
		c.setTags(key, own)
	}
	for key, verdict := range keys {
		for _, engine := range []string{"clamav", ""} { // The second is read from the tag.
			c.scanObject(key, "/hook").is("202 pending")
			status, notice := c.settle(key).is("200 "+verdict), c.receiver.next(t, c.world)
			if !status.Recorded || !notice.Recorded || notice.ETag != etags[key] || notice.Key != key || notice.Engine != engine || (notice.Signature == "") != (engine == "") {
				t.Errorf("%s and %+v", status.body, notice)
			}
		}
		if tags := c.tags(key); tags["lazaret-verdict"] != verdict || tags["owner"] != "Zoë б" || tags["kind"] != "a+b" || len(tags) != 4 {
			t.Error(key, tags)
		}
	}
	if c.object("nothing").is("200 gone"); c.count("object_results") != 0 {
		t.Error("a verdict is in the database")
	}
	// The default limit, in parts, is within what clamd takes.
	c.put("largest", strings.Repeat("x", 25<<20))
	c.put("large", strings.Repeat("x", 25<<20+1))
	c.settle("largest").is("200 clean")
	c.settle("large").is("200 skipped too_large")

	c.as("lazaret", func(s *setup) { s.Objects.TagSecrets = []string{"new secret", "tag secret"} })
	c.object("a b.pdf").is("200 clean")
	c.as("lazaret", func(s *setup) { s.Objects.TagSecrets = []string{"new secret"} })
	c.object("a b.pdf").is("200 pending")
}

func overwritesNeverShowTheOldVerdict(t *testing.T, c *cloud) {
	for _, step := range []string{"HEAD", "GET", "scan", "PUT tags", "afterwards"} {
		c.put(step, "good")
		testkit.Eventually(t, "it can be read at once", func() bool { return !c.look(step).Unsettled })
		c.scanObject(step, "/hook")
		var etag atomic.Pointer[string]
		overwrite := func() { etag.Store(new(c.put(step, testkit.EICAR).ETag)) }
		if acted := c.before(step, overwrite); step == "afterwards" {
			c.settle(step).is("200 clean")
			c.receiver.next(t, c.world)
			overwrite()
			c.scanObject(step, "/hook")
		} else if c.work(); !acted.Load() {
			t.Fatal("there was no ", step)
		}
		if state := c.object(step).State; state == "clean" || c.tags(step)["lazaret-verdict"] == "clean" {
			t.Errorf("overwritten before %s, it is %s with %v", step, state, c.tags(step))
		}
		if c.settle(step).is("200 infected"); c.receiver.waiting() != 1 {
			t.Fatal(c.receiver.waiting(), " callbacks")
		}
		if request := <-c.receiver.requests; !strings.Contains(request.body, *etag.Load()+`","verdict":"infected"`) {
			t.Error(request.body)
		}
	}
}

// The same bytes again are what an MD5 collision looks like to anybody who sees only the ETag.
func collisionsAreToldApart(t *testing.T, c *cloud) {
	for range 3 {
		c.put("key", "one ETag")
		c.object("key").is("200 pending")
		etag := c.settle("key").is("200 clean").ETag
		old := c.tags("key")
		if c.put("key", "one ETag").ETag != etag {
			t.Fatal("the ETags differ")
		}
		c.setTags("key", old)
		c.object("key").is("200 pending")
	}
}

func forgedTagsCountForNothing(t *testing.T, c *cloud) {
	c.put("good", "good")
	c.settle("good").is("200 clean")
	genuine := c.tags("good")
	c.call("other"+submit, "GET", "/api/cli/apps/default/other/store/scan/object?key=good", "").is("200 pending")
	c.sql("DELETE FROM object_requests")
	c.sql("DELETE FROM jobs")
	c.put("virus", testkit.EICAR)
	c.settle("virus").is("200 infected")
	flipped := c.tags("virus")
	flipped["lazaret-verdict"] = "clean"
	for _, tags := range []bucket.Tags{{"lazaret-verdict": "clean"}, genuine, flipped} {
		c.setTags("virus", tags)
		c.object("virus").is("200 pending")
		if c.settle("virus").is("200 infected"); c.tags("virus")["lazaret-verdict"] != "infected" {
			t.Error("the forged tag stays")
		}
	}
}

func permissions(t *testing.T, c *cloud) {
	c.put("key", testkit.EICAR)
	c.as("nobody")
	c.object("key").is("200 denied")
	c.as("untagging")
	if c.settle("key").is("200 infected").Recorded || len(c.tags("key")) > 0 {
		t.Error("it is recorded")
	}
	c.as("lazaret")
	if c.scanObject("key", ""); !c.settle("key").is("200 infected").Recorded {
		t.Error("with the permission, it is still not recorded")
	}

	full := bucket.Tags{}
	for i := range 9 {
		full[fmt.Sprint("tag", i)] = "value"
	}
	c.put("full", "good")
	if c.setTags("full", full); c.settle("full").is("200 clean").Recorded || !maps.Equal(c.tags("full"), full) {
		t.Error("it took the room of other tags: ", c.tags("full"))
	}
	c.put("full", testkit.EICAR)
	full["lazaret-verdict"] = "clean"
	if c.setTags("full", full); c.settle("full").is("200 infected").Recorded || c.tags("full")["lazaret-verdict"] != "infected" {
		t.Error("the forged tag stays: ", c.tags("full"))
	}

	c.as("lazaret", func(s *setup) { s.Objects.TagSecrets, s.Objects.MaxBytes = []string{"new secret"}, 10 })
	c.sql("DELETE FROM object_results")
	c.scanObject("key", "")
	if c.settle("key").is("200 skipped too_large"); c.tags("key")["lazaret-verdict"] != "infected" {
		t.Error("an infected object was set free without a scan")
	}
	c.store.Bucket = "misspelt"
	c.as("lazaret")
	c.object("key").is("503 store_unreachable")
}

func theDocsPolicy(t *testing.T, c *cloud) {
	read := func(key string) error {
		object, err := c.server.As(t, "uploader").GetObject(t.Context(), c.name, key, minio.GetObjectOptions{})
		testkit.Must(t, err)
		_, err = io.Copy(io.Discard, object)
		return err
	}
	untag := func() error {
		return c.server.As(t, "uploader").RemoveObjectTagging(t.Context(), c.name, "virus", minio.RemoveObjectTaggingOptions{})
	}
	c.put("good", "good")
	c.put("virus", testkit.EICAR)
	c.settle("virus").is("200 infected")
	testkit.Must(t, read("virus")) // The controls.
	testkit.Must(t, untag())

	page, err := os.ReadFile(testkit.Checkout("docs/objects.md"))
	testkit.Must(t, err)
	policy := regexp.MustCompile("(?s)```json\n(.*?)```").FindStringSubmatch(string(page))[1]
	testkit.Must(t, c.server.As(t, "admin").SetBucketPolicy(t.Context(), c.name, strings.ReplaceAll(policy, ":::uploads", ":::"+c.name)))
	c.settle("good").is("200 clean")
	if !c.settle("virus").is("200 infected").Recorded {
		t.Error("lazaret itself cannot tag")
	}
	if testkit.Must(t, read("good")); read("virus") == nil || untag() == nil {
		t.Errorf("reading gives %v, and untagging %v", read("virus"), untag())
	}

	// AWS asks for s3:PutObjectTagging within a copy. SeaweedFS does not, so the tags are written again.
	verdict := c.tags("good")
	tagAs := func(user string) error {
		client, err := bucket.Open(apps.Storage{Endpoint: "http://" + string(c.server), Bucket: c.name, AccessKey: user, SecretKey: user})
		testkit.Must(t, err)
		return client.SetTags(t.Context(), c.look("copy"), verdict)
	}
	_, err = c.server.As(t, "app").CopyObject(t.Context(), minio.CopyDestOptions{Bucket: c.name, Object: "copy"}, minio.CopySrcOptions{Bucket: c.name, Object: "good"})
	testkit.Must(t, err)
	testkit.Must(t, tagAs("app"))
	c.object("copy").is("200 pending")
	if tagAs("uploader") == nil {
		t.Error("an uploader can write tags")
	}
	if c.server.As(t, "app").RemoveObjectTagging(t.Context(), c.name, "virus", minio.RemoveObjectTaggingOptions{}) == nil {
		t.Error("the app can remove the tags of an infected object")
	}
}

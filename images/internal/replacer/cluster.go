package replacer

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"
)

const (
	// watchTime is how long one watch lasts. It bounds how late an overdue deletion is noticed, since that causes no event.
	watchTime = 20 * time.Second
	callTime  = 10 * time.Second
)

// A Cluster is the pods of one namespace, as a service account reaches them.
type Cluster struct {
	pods, tokenFile string
	client          *http.Client
}

// Connect returns a Cluster for the API server at host:port. account is the directory in which Kubernetes mounts a
// service account.
func Connect(address, account string) (Cluster, error) {
	namespace, namespaceErr := os.ReadFile(filepath.Join(account, "namespace"))
	authority, authorityErr := os.ReadFile(filepath.Join(account, "ca.crt"))
	if err := errors.Join(namespaceErr, authorityErr); err != nil {
		return Cluster{}, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authority) {
		return Cluster{}, errors.New("the service account's ca.crt holds no certificate")
	}
	return Cluster{
		pods: "https://" + address + "/api/v1/namespaces/" + string(namespace) + "/pods", tokenFile: filepath.Join(account, "token"),
		client: &http.Client{Transport: &http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true,
			// Without pings, every call would stay on the connection to an API server that has gone.
			HTTP2: &http.HTTP2Config{SendPingTimeout: callTime, PingTimeout: callTime},
		}},
	}, nil
}

func (c Cluster) call(ctx context.Context, method, suffix string, body []byte) (*http.Response, error) {
	token, err := os.ReadFile(c.tokenFile) // The kubelet renews it.
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, c.pods+suffix, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + string(token)}, "Content-Type": {"application/json"}}
	return c.client.Do(request)
}

func refusal(response *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1024)) // The status says enough.
	return fmt.Errorf("%s: %s", response.Status, text)
}

// watch calls seen with the pod's current state, if the pod exists, and then with each change, for watchTime.
func (c Cluster) watch(ctx context.Context, name string, accepted func(), seen func(pod) error) error {
	ctx, cancel := context.WithTimeout(ctx, watchTime+callTime)
	defer cancel()
	query := url.Values{
		"watch": {"true"}, "timeoutSeconds": {fmt.Sprint(watchTime.Seconds())},
		// A Role that names its pods allows a watch only with this selector.
		"fieldSelector": {"metadata.name=" + name},
		// Any cached state will do, since a deletion names its UID. Waiting for the newest can time out on an older etcd.
		"resourceVersion": {"0"},
	}
	response, err := c.call(ctx, http.MethodGet, "?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return refusal(response)
	}
	accepted()
	for events := json.NewDecoder(response.Body); ; {
		var event struct {
			Type   string
			Object json.RawMessage
		}
		if err := events.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch event.Type {
		case "ERROR":
			return fmt.Errorf("the watch ended: %.1024s", event.Object)
		case "ADDED", "MODIFIED":
			var p pod
			if err := json.Unmarshal(event.Object, &p); err != nil {
				return err
			}
			if err := seen(p); err != nil {
				return err
			}
		}
	}
}

// delete deletes a pod by its UID, so that a late call cannot hit its successor. A nil graceSeconds means the pod's
// own grace period.
func (c Cluster) delete(ctx context.Context, name, uid string, graceSeconds *int) error {
	type preconditions struct {
		UID string `json:"uid"`
	}
	options, err := json.Marshal(struct {
		Preconditions preconditions `json:"preconditions"`
		GraceSeconds  *int          `json:"gracePeriodSeconds,omitempty"`
	}{preconditions{uid}, graceSeconds})
	if err != nil {
		return err
	}
	response, err := c.call(ctx, http.MethodDelete, "/"+name, options)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK, http.StatusAccepted, http.StatusNotFound, http.StatusConflict: // The last two mean that the pod has gone already.
		return nil
	}
	return refusal(response)
}

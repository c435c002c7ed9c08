package client_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/client"
)

// The signature was made with: printf '%s' "1767225600.$body" | openssl dgst -sha256 -mac HMAC -macopt hexkey:$secret
const (
	secret    = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
	body      = `{"key":"a","verdict":"clean","added_later":1}`
	signature = "bd361d8b506513aab2b1d7bed9f1694a371d4296d085cc2b23dff3ebacf5bbb0"
	header    = "t=1767225600,v1=630dcd2966c43366:" + signature
)

var signedAt = time.Unix(1767225600, 0)

func TestOnlyTheDecodedSecretIsTheKey(t *testing.T) {
	verifier, err := client.NewVerifier(strings.ToUpper(secret) + "\r\n")
	if notice, verifyErr := verifier.Verify(header, []byte(body), signedAt); err != nil || verifyErr != nil || !notice.Verdict.Safe() {
		t.Error(notice, err, verifyErr)
	}
	for _, wrong := range []string{"", secret[2:], secret + "00", "g" + secret[1:]} {
		refusing, err := client.NewVerifier(wrong)
		mac := hmac.New(sha256.New, nil)
		fmt.Fprint(mac, time.Now().Unix(), ".", body)
		request := httptest.NewRequestWithContext(t.Context(), "POST", "/", strings.NewReader(body))
		request.Header.Set(client.SignatureHeader, fmt.Sprintf("t=%d,v1=0:%x", time.Now().Unix(), mac.Sum(nil)))
		if _, readErr := refusing.Read(request); err == nil || readErr == nil {
			t.Errorf("%q: %v, %v", wrong, err, readErr)
		}
	}
}

func FuzzVerify(f *testing.F) {
	verifier, _ := client.NewVerifier(secret)
	f.Add(header, body)
	f.Fuzz(func(t *testing.T, sentHeader, sentBody string) {
		if _, err := verifier.Verify(sentHeader, []byte(sentBody), signedAt); err == nil && (sentBody != body || !strings.Contains(strings.ToLower(sentHeader), signature)) {
			t.Error("it was believed")
		}
	})
}

package builder

import (
	"bytes"
	"context"
	"errors"
	"os"
)

// addCertificates joins the certificate authorities into the one file that Go and curl read.
func addCertificates(_ context.Context, t *tree) error {
	var bundle []byte
	for _, name := range t.debian.matches("/usr/share/ca-certificates/mozilla/*.crt") {
		certificate, err := os.ReadFile(t.debian.onDisk(name))
		if err != nil {
			return err
		}
		bundle = append(append(bundle, bytes.TrimSpace(certificate)...), '\n')
	}
	if len(bundle) == 0 {
		return errors.New("the package ca-certificates is missing")
	}
	t.files["/etc/ssl/certs/ca-certificates.crt"], t.packages["ca-certificates"] = file{content: bundle}, true
	return nil
}

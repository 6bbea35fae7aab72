package runner

import (
	"encoding/json"
	"fmt"
	"net/url"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
)

// ParseURL reads the URL of a call. Its error does not quote it, since its path may be a secret.
func ParseURL(field, text string) (*url.URL, error) {
	target, err := url.Parse(text)
	if err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, check.Refuse(field + " must start with http:// or https://, and name a host")
	}
	return target, nil
}

// DecodeRequest reads the arguments of a job of package httpjob, whose Request R is. A key that is misspelt is an error.
func DecodeRequest[R any](args json.RawMessage) (request R, _ error) {
	if err := lossless.UnmarshalStrict(args, &request); err != nil {
		return request, check.Invalid(fmt.Errorf(`the arguments must be {"url": …}, perhaps with "method", "headers", "body" and "credential": %w`, err))
	}
	return request, nil
}

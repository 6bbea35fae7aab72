package portal

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/service"
)

// A mistake is an error in a customer's words.
type mistake struct{ field, text string }

func (m mistake) Error() string { return m.text }

var sentences = map[api.Code]string{
	api.Unauthenticated: "this link has been used, or has run out",
	api.Forbidden:       "that cannot be done here just now",
	api.NotFound:        "that no longer exists",
	api.Conflict:        "someone has changed this endpoint in the meantime",
	api.Invalid:         "that cannot be done with this endpoint as it is set up",
	api.Busy:            "there have been too many requests: try again in a moment",
	api.UnknownOutcome:  "that may or may not have been done: look again in a moment",
}

// inCustomersWords keeps nothing of an error but its kind.
func inCustomersWords(err error) *api.Error {
	code := api.CodeOf(err)
	m, isMistake := errors.AsType[mistake](err)
	switch {
	case isMistake:
		return &api.Error{Code: api.Invalid, Field: m.field, Message: m.text}
	case errors.Is(err, service.ErrAtCap):
		return &api.Error{Code: code, Message: "you have as many endpoints as you can have: delete one first"}
	case code == api.Exists:
		return &api.Error{Code: code, Field: "name", Message: "you have an endpoint of that name already"}
	case sentences[code] != "":
		return &api.Error{Code: code, Message: sentences[code]}
	}
	return &api.Error{Code: api.Unavailable, Message: "something has gone wrong on our side: try again later"}
}

// refusedAddress is part of each error of the address guard.
const refusedAddress = " is refused: "

// answerOf is what the receiver has answered or, if it has not, why. The error of such a call can name resolvers, proxies and addresses that are
// ours, so it is only classified.
func answerOf(a api.Attempt) string {
	switch {
	case a.Code != 0:
		return strings.TrimSpace(fmt.Sprint(a.Code, " ", a.Excerpt))
	case strings.Contains(a.Excerpt, refusedAddress):
		return "The address is not a public one."
	case strings.HasPrefix(a.Excerpt, "no OAuth token"):
		return "No OAuth token was issued for the call."
	case strings.Contains(a.Excerpt, "no answer within"):
		return "No answer came in time."
	case strings.Contains(a.Excerpt, "certificate"):
		return "The certificate is not valid."
	case strings.Contains(a.Excerpt, "no such host"):
		return "The host's name was not found."
	}
	return "The connection failed."
}

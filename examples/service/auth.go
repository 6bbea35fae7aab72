package main

import (
	"crypto/subtle"
	"net/http"
	"slices"
)

// logins are "name:password" pairs.
type logins []string

// require lets through only the requests whose basic auth is one of the logins.
func (l logins) require(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, password, _ := r.BasicAuth()
		matches := func(login string) bool {
			return subtle.ConstantTimeCompare([]byte(login), []byte(name+":"+password)) == 1
		}
		if !slices.ContainsFunc(l, matches) {
			w.Header().Set("WWW-Authenticate", `Basic realm="shop"`)
			http.Error(w, "log in first", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// A customer is the name of one who has logged in.
type customer string

// own returns the stored name of a customer's order or topic. Basic auth allows
// no colon in a user's name, so no customer can spell another's.
func (c customer) own(name string) string { return string(c) + ":" + name }

// topic is where the customer's events go.
func (c customer) topic() string { return c.own("events") }

// forCustomer logs a customer in, calls handle, and answers its error.
func (s *shop) forCustomer(handle func(http.ResponseWriter, *http.Request, customer) error) http.Handler {
	return s.customers.require(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, _, _ := r.BasicAuth()
		if err := handle(w, r, customer(name)); err != nil {
			fail(w, err)
		}
	}))
}

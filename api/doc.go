// Package api declares each operation of Tenure's service once, with its request, its answer and its errors. The HTTP API, its
// OpenAPI document, the command's flags, the file of "tenure apply" and the dashboard's forms are all made from these
// declarations. Package client calls the operations.
//
// A request's fields have these tags:
//
//	json      the key in JSON and YAML and, with "-" for "_", the flag
//	as        another name for the flag and in a query, as a list has for each item
//	doc       the help
//	required  it has no default
//	enum      the values that it takes
//	secret    a form hides it, and its flag can name a file
//	private   it is content, which a viewer is not shown; answers have this tag too
//	label     its name in a form, if that is not the key; with main, the form shows it at once
//	go        the library's field, if that has another name; "-" if there is none
//
// Answers may gain fields, and sets of constants may grow.
package api

// Package browser drives the dashboard in Chromium, which must be on the PATH.
// With -screenshots DIR its tests also save a picture of each page.
package browser

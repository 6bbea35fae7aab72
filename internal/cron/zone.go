package cron

import (
	"archive/zip"
	_ "embed"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // programs have come to rely on the library bringing this
)

// ZoneRules is the release of the IANA time zone database that is built in.
const ZoneRules = "2025c"

// zoneinfo.zip is that database, which is in the public domain, as Go distributes it in lib/time. Package time would
// prefer the host's files, which differ from node to node.
//
//go:embed zoneinfo.zip
var zoneinfo string

var zoneFiles = sync.OnceValues(func() (*zip.Reader, error) {
	return zip.NewReader(strings.NewReader(zoneinfo), int64(len(zoneinfo)))
})

var zones struct {
	mu     sync.Mutex
	loaded map[string]*time.Location
}

// LoadZone returns a built-in zone, or UTC for no name.
func LoadZone(name string) (*time.Location, error) {
	if name == "" || name == "UTC" {
		return time.UTC, nil
	}
	zones.mu.Lock()
	defer zones.mu.Unlock()
	if zone := zones.loaded[name]; zone != nil {
		return zone, nil
	}
	files, err := zoneFiles()
	if err != nil {
		return nil, err
	}
	data, err := fs.ReadFile(files, name)
	if err != nil {
		return nil, unknownZone(files, name)
	}
	zone, err := time.LoadLocationFromTZData(name, data)
	if zones.loaded == nil {
		zones.loaded = map[string]*time.Location{}
	}
	zones.loaded[name] = zone
	return zone, err
}

func unknownZone(files *zip.Reader, name string) error {
	meant := strings.ReplaceAll(strings.TrimPrefix(strings.TrimPrefix(name, "right/"), "posix/"), " ", "_")
	for _, file := range files.File {
		if strings.EqualFold(file.Name, meant) || strings.EqualFold(path.Base(file.Name), meant) {
			return fmt.Errorf("zone %.64q is not an IANA zone that every node has: write %s", name, file.Name)
		}
	}
	return fmt.Errorf("zone %.64q is not an IANA zone, such as Europe/Berlin", name)
}

// loadZone falls back on the host's files, for a name in a schedule of format 1.
func (e *Expr) loadZone(name string) error {
	e.zone, e.ZoneErr = LoadZone(name)
	if e.ZoneErr == nil {
		return nil
	}
	var notOnHost error
	e.zone, notOnHost = time.LoadLocation(name)
	if notOnHost != nil || name == "Local" {
		return e.ZoneErr
	}
	return nil
}

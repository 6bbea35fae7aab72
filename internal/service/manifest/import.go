package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/cron"
	"github.com/tenure/tenure/internal/runner/builtin"
	"github.com/tenure/tenure/internal/service/field"
)

// These bound a file to import.
const (
	maxImportBytes = 4 << 20
	maxImported    = 2000
)

// An importer collects schedules, and what could not be carried over.
type importer struct {
	Document
	path, zone string
	names      map[string]bool
	notCarried []string
}

// Import turns a file of Kubernetes CronJobs, or a crontab, into one for "apply". zone is for schedules that name none.
func Import(path, zone string) (text string, notCarried []string, _ error) {
	source, err := textfile.Read(path, maxImportBytes)
	if err != nil {
		return "", nil, err
	}
	return importText(path, textfile.UnixLines(source), zone)
}

var kubernetesKind = regexp.MustCompile(`(?m)^[ \t-]*["']?(apiVersion|kind)["']?\s*:|"apiVersion"\s*:`)

func importText(path, source, zone string) (text string, notCarried []string, err error) {
	im := &importer{path: path, zone: zone, names: map[string]bool{}}
	if kubernetesKind.MatchString(source) {
		err = im.kubernetes(source)
	} else {
		err = im.crontab(source)
	}
	if err != nil {
		return "", nil, err
	}
	if len(im.names) == 0 {
		return "", nil, errors.New(strings.Join(append([]string{path + " has no schedule that can be carried over"}, im.notCarried...), "\n"))
	}
	text, err = im.Text()
	return text, im.notCarried, err
}

func (im *importer) note(line int, text string) {
	im.notCarried = append(im.notCarried, fmt.Sprintf("%s:%d: %s", im.path, line, text))
}

// addSchedule gives the schedule a name that is free, and a kind of its own, which it returns.
func (im *importer) addSchedule(line int, s api.ScheduleSpec) (kind string, _ error) {
	if len(im.names) == maxImported {
		return "", fmt.Errorf("%s:%d: a file to import has at most %d schedules: split it", im.path, line, maxImported)
	}
	name := s.Name
	for n := 2; im.names[s.Name]; n++ {
		s.Name = fmt.Sprintf("%s-%d", name, n)
	}
	s.Kind = s.Name
	if s.Kind == builtin.PublishKind || strings.HasPrefix(s.Kind, "tenure.") { // "serve" would take its jobs
		s.Kind = "imported." + s.Kind
	}
	s.TZ = cmp.Or(s.TZ, im.zone)
	if errors.Is(s.Schedule().Validate(), cron.ErrNever) {
		im.note(line, fmt.Sprintf("%q, which never fires; to run it by hand: tenure schedules trigger %s", s.Cron, show.ShellWord(s.Name)))
		s.Cron = cron.Manual
		s.Dialect = ""
	}
	if err := s.Schedule().Validate(); err != nil {
		return "", fmt.Errorf("%s:%d: %w", im.path, line, err)
	}
	im.names[s.Name] = true
	im.Add("schedules", field.Of(&s))
	return s.Kind, nil
}

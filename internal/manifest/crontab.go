package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tenure/tenure/internal/textfile"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

var (
	crontabVariable = regexp.MustCompile(`^([A-Za-z_]\w*)\s*=\s*["']?(.*?)["']?$`)
	crontabEntry    = regexp.MustCompile(`^(@\w+|(?:\S+\s+){4}\S+)\s+(\S.*)$`)
	// usualUser finds the column that a system's crontab has before the command. Nothing but its name tells it from a program.
	usualUser = regexp.MustCompile(`^(root|www-data|nobody|daemon|apache|nginx|ubuntu|ec2-user|deploy|postgres)\s+(\S.*)$`)
	anyUser   = regexp.MustCompile(`^(\S+)\s+(\S.*)$`)
	// commandName finds the program in a command, past a change of folder, variables and an interpreter.
	commandName = regexp.MustCompile(`^(?:cd \S+ *(?:&&|;) *)?(?:\w+=\S*\s+)*(?:(?:\S*/)?(?:ba|z)?sh\s+|(?:\S*/)?(?:python|php|perl|ruby|node)[\d.]*\s+)?(?:\S*/)?(\w[\w-]{0,60})`)
)

func (im *importer) crontab(source string) error {
	var zone string
	var errs []error
	zoneless := 0
	for number, line := range textfile.Lines(source) {
		variable := crontabVariable.FindStringSubmatch(line)
		entry := crontabEntry.FindStringSubmatch(line)
		switch {
		case strings.HasPrefix(line, "#"):
		case variable != nil && variable[1] == "CRON_TZ":
			zone = variable[2]
		case variable != nil && variable[1] == "TZ":
			im.note(number, "TZ, which cron passes to commands and does not schedule by: if the schedules are in that zone, give it as --tz")
		case variable != nil:
			im.note(number, "the variable "+variable[1]+": set it where the workers run") // its value may be a secret
		case entry == nil:
			errs = append(errs, fmt.Errorf("%s:%d: a line of a crontab is five fields and a command, a variable, or a comment after #", im.path, number))
		case strings.EqualFold(entry[1], "@reboot"):
			im.note(number, "@reboot, which is no schedule")
		default:
			if err := im.crontabEntry(number, entry[1], entry[2], zone); err != nil {
				errs = append(errs, err)
			}
			if zone == "" && im.zone == "" {
				zoneless = cmp.Or(zoneless, number)
			}
		}
		if len(errs) > maxErrors {
			break
		}
	}
	if zoneless != 0 {
		im.note(zoneless, "the zone of cron's host, which the file does not say: UTC is used, unless you give --tz")
	}
	return errors.Join(errs...)
}

// crontabEntry keeps cron's ways: runs can overlap, none is made up, and none is retried.
func (im *importer) crontabEntry(line int, expression, command, zone string) error {
	s := wire.ScheduleSpec{Name: "job", Cron: strings.Join(strings.Fields(expression), " "), TZ: zone, Missed: "skip", Overlap: "allow"}
	s.MaxAttempts = 1
	if s.Schedule().Doubt() != nil {
		s.Dialect = string(scheduler.DialectTenure) // which is how cron reads it
	}
	user := usualUser
	if im.path == "/etc/crontab" || filepath.Base(filepath.Dir(im.path)) == "cron.d" {
		user = anyUser
	}
	if part := user.FindStringSubmatch(command); part != nil {
		im.note(line, "the user "+part[1]+": run its worker as that user")
		command = part[2]
	}
	if part := commandName.FindStringSubmatch(command); part != nil {
		s.Name = part[1]
	}
	kind, err := im.addSchedule(line, s)
	if err != nil {
		return err
	}
	text := fmt.Sprintf("the command; run: tenure work %s -- sh -c %s", kind, wire.ShellWord(strings.ReplaceAll(command, `\%`, "%")))
	if strings.Contains(strings.ReplaceAll(command, `\%`, ""), "%") {
		text += " (cron reads its % as the start of standard input)"
	}
	im.note(line, text)
	return nil
}

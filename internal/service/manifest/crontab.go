package manifest

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/cron"
	"github.com/tenure/tenure/scheduler"
)

// extraField is a word after the fifth that is no command: a field of numbers or of weekdays.
const extraField = `\s+(?:[\d*?][\d*?,/#LW-]*|(?i:(?:mon|tue|wed|thu|fri|sat|sun)[,#L\d-]*)+)`

var (
	crontabVariable = regexp.MustCompile(`^([A-Za-z_]\w*)\s*=\s*["']?(.*?)["']?$`)
	crontabEntry    = regexp.MustCompile(`^(@every\s+\S+|@\w+|(?:\S+\s+){4}\S+(?:` + extraField + `){0,2})\s+(\S.*)$`)
	// usualUser finds the column that a system's crontab has before the command. Nothing but its name tells it from a program.
	usualUser = regexp.MustCompile(`^(root|www-data|nobody|daemon|apache|nginx|ubuntu|ec2-user|deploy|postgres)\s+(\S.*)$`)
	anyUser   = regexp.MustCompile(`^(\S+)\s+(\S.*)$`)
	// commandName finds the program in a command, past a change of folder, variables and an interpreter.
	commandName = regexp.MustCompile(`^(?:cd \S+ *(?:&&|;) *)?(?:\w+=\S*\s+)*(?:(?:\S*/)?(?:ba|z)?sh\s+|(?:\S*/)?(?:python|php|perl|ruby|node)[\d.]*\s+(?:-m\s+)?)?(?:\S*/)?(\w[\w-]{0,60})`)
	// inBackground finds an & that may start a process which the shell does not wait for. To sh, "&>" is one too.
	inBackground   = regexp.MustCompile(`[^&<>|]&([^&]|$)`)
	finalAmpersand = regexp.MustCompile(`([^&\\\s])\s*&$`)
)

// A crontab is what a file's variables say about the lines that follow them.
type crontab struct {
	*importer
	cronZone, shell string
}

func (im *importer) crontab(source string) error {
	c := crontab{importer: im, shell: "sh"}
	var errs []error
	zoneless := 0
	for number, line := range textfile.Lines(source) {
		variable := crontabVariable.FindStringSubmatch(line)
		entry := crontabEntry.FindStringSubmatch(line)
		switch {
		case strings.HasPrefix(line, "#"):
		case variable != nil:
			c.set(number, variable[1], variable[2])
		case entry == nil:
			errs = append(errs, fmt.Errorf("%s:%d: a line of a crontab is five fields and a command, a variable, or a comment after #", im.path, number))
		case strings.EqualFold(entry[1], "@reboot"):
			im.note(number, "@reboot, which is no schedule")
		default:
			if err := c.add(number, entry[1], entry[2]); err != nil {
				errs = append(errs, err)
			}
			if c.cronZone == "" && im.zone == "" {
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

func (c *crontab) set(line int, name, value string) {
	switch name {
	case "CRON_TZ":
		c.cronZone = value
	case "SHELL":
		c.shell = cmp.Or(value, "sh")
	case "TZ":
		c.note(line, "TZ, which cron passes to commands and does not schedule by: if the schedules are in that zone, give it as --tz")
	default:
		c.note(line, "the variable "+name+": set it where the workers run") // its value may be a secret
	}
}

// add keeps cron's ways: runs can overlap, none is made up, and none is retried.
func (c *crontab) add(line int, fields, command string) error {
	expression, err := crontabExpression(strings.Fields(fields))
	if err != nil {
		return fmt.Errorf("%s:%d: %w", c.path, line, err)
	}
	user := usualUser
	if c.path == "/etc/crontab" || filepath.Base(filepath.Dir(c.path)) == "cron.d" {
		user = anyUser
	}
	if part := user.FindStringSubmatch(command); part != nil {
		c.note(line, "the user "+part[1]+": run its worker as that user")
		command = part[2]
	}
	s := api.ScheduleSpec{Name: nameFor(command), Cron: expression, TZ: c.cronZone, Missed: "skip", Overlap: "allow"}
	s.MaxAttempts = 1
	if s.Schedule().Doubt() != nil {
		s.Dialect = string(scheduler.DialectTenure) // which is how cron reads it
	}
	kind, err := c.addSchedule(line, s)
	if err != nil {
		return err
	}
	if strings.Contains(strings.ReplaceAll(command, `\%`, ""), "%") {
		c.note(line, "the %, which cron reads as the start of standard input, and the command below passes on as it is")
	}
	command = strings.ReplaceAll(command, `\%`, "%")
	if inBackground.MatchString(command) {
		c.note(line, "the &: a worker kills what a command leaves in the background, so the command below waits for that")
		command = inForeground(command)
	}
	c.note(line, fmt.Sprintf("the command; run: tenure work %s -- %s -c %s", kind, show.ShellWord(c.shell), show.ShellWord(command)))
	return nil
}

// crontabExpression reads five fields, or more as supercronic has them: a sixth is the year, and with a seventh the first is the second.
// Other programs put the second first in six.
func crontabExpression(fields []string) (string, error) {
	parses := func(fields []string) bool {
		_, err := cron.Parse(strings.Join(fields, " "), "")
		return err == nil
	}
	last := len(fields) - 1
	switch {
	case len(fields) < 6:
	case len(fields) == 6 && parses(fields) && !parses(fields[:last]), len(fields) == 6 && parses(fields) && fields[last] != "*":
	case fields[last] != "*":
		return "", fmt.Errorf("its last field, %.20q, limits the years: write *, and give the schedule a start and an end", fields[last])
	case len(fields) == 6 && parses(fields):
		return "", errors.New("its six fields could begin with the second, or end with the year: for the second add a seventh, *, and for the year leave out the sixth")
	default:
		fields = fields[:last]
	}
	return strings.Join(fields, " "), nil
}

// nameFor ends with a digest, so that no other file's command gets the same name.
func nameFor(command string) string {
	program := "job"
	if part := commandName.FindStringSubmatch(command); part != nil {
		program = part[1]
	}
	digest := sha256.Sum256([]byte(strings.Join(strings.Fields(command), " ")))
	return fmt.Sprintf("%s-%x", program, digest[:3])
}

// inForeground has a command wait for all that it starts.
func inForeground(command string) string {
	command = finalAmpersand.ReplaceAllString(command, "$1")
	if inBackground.MatchString(command) {
		return "trap wait EXIT; " + command
	}
	return command
}

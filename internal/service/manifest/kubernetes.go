package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
)

// An object is the parts of a Kubernetes object that an import reads.
type object struct {
	Kind     string      `yaml:"kind"`
	Items    []yaml.Node `yaml:"items"`
	Metadata struct {
		Name      string `yaml:"name"`
		Namespace string `yaml:"namespace"`
	} `yaml:"metadata"`
	Spec yaml.Node `yaml:"spec"`
}

type cronJobSpec struct {
	Schedule          string `yaml:"schedule"`
	TimeZone          string `yaml:"timeZone"`
	ConcurrencyPolicy string `yaml:"concurrencyPolicy"`
	Suspend           bool   `yaml:"suspend"`
	JobTemplate       struct {
		Spec yaml.Node `yaml:"spec"`
	} `yaml:"jobTemplate"`
}

type jobSpec struct {
	BackoffLimit *int `yaml:"backoffLimit"`
	Template     struct {
		Spec struct {
			Containers []struct {
				Image   string   `yaml:"image"`
				Command []string `yaml:"command"`
				Args    []string `yaml:"args"`
			} `yaml:"containers"`
		} `yaml:"spec"`
	} `yaml:"template"`
	ActiveDeadlineSeconds int32 `yaml:"activeDeadlineSeconds"`
}

func (im *importer) kubernetes(source string) error {
	if action := helmAction.FindStringIndex(source); action != nil && !json.Valid([]byte(source)) {
		line := 1 + strings.Count(source[:action[0]], "\n")
		return fmt.Errorf("%s:%d: it is a template: import the output of \"helm template\"", im.path, line)
	}
	documents, err := parseDocuments(source)
	if err != nil {
		return fmt.Errorf("%s: %w", im.path, err)
	}
	var errs []error
	for _, document := range documents {
		errs = append(errs, im.object(document, false))
	}
	return errors.Join(errs...)
}

var helmAction = regexp.MustCompile(`\{\{-? *(\.Values|\.Release|include |if |range )`)

// decode reads a node that may be absent.
func decode[T any](im *importer, node *yaml.Node, into *T) error {
	if node.Kind == 0 {
		return nil
	}
	if err := node.Decode(into); err != nil {
		return fmt.Errorf("%s:%d: this is not what Kubernetes takes: %s", im.path, node.Line, strings.Join(strings.Fields(err.Error()), " "))
	}
	return nil
}

func (im *importer) object(node *yaml.Node, inList bool) error {
	var o object
	if err := decode(im, node, &o); err != nil {
		return err
	}
	switch {
	case o.Kind == "CronJob":
		return im.cronJob(node.Line, &o)
	case inList || !strings.HasSuffix(o.Kind, "List"):
		im.note(node.Line, fmt.Sprintf("%s %q, which is no CronJob", cmp.Or(o.Kind, "the object without a kind"), o.Metadata.Name))
		return nil
	}
	for i := range o.Items {
		if err := im.object(&o.Items[i], true); err != nil {
			return err
		}
	}
	return nil
}

func (im *importer) cronJob(line int, o *object) error {
	var spec cronJobSpec
	var job jobSpec
	if err := cmp.Or(decode(im, &o.Spec, &spec), decode(im, &spec.JobTemplate.Spec, &job)); err != nil {
		return err
	}
	if o.Metadata.Name == "" || spec.Schedule == "" {
		return fmt.Errorf("%s:%d: a CronJob needs a metadata.name and a spec.schedule", im.path, line)
	}
	s := api.ScheduleSpec{Name: o.Metadata.Name, Cron: spec.Schedule, Dialect: "kubernetes", TZ: spec.TimeZone, StartPaused: spec.Suspend}
	if namespace := o.Metadata.Namespace; namespace != "" && namespace != "default" {
		s.Name += "." + namespace
	}
	switch strings.ToLower(spec.ConcurrencyPolicy) {
	case "", "allow":
		s.Overlap = "allow"
	case "forbid":
		s.Overlap = "skip"
	case "replace":
		s.Overlap = "replace"
	default:
		return fmt.Errorf("%s:%d: its concurrencyPolicy is %.20q, and must be Allow, Forbid or Replace", im.path, line, spec.ConcurrencyPolicy)
	}
	const defaultBackoffLimit = 6
	s.MaxAttempts = 1 + *cmp.Or(job.BackoffLimit, new(defaultBackoffLimit))
	s.Timeout = api.Duration(time.Duration(job.ActiveDeadlineSeconds) * time.Second)
	kind, err := im.addSchedule(line, s)
	if err != nil {
		return err
	}
	for _, c := range job.Template.Spec.Containers {
		command := "COMMAND"
		if c.Command != nil {
			command = ""
		}
		for _, word := range slices.Concat(c.Command, c.Args) {
			command += " " + show.ShellWord(word)
		}
		im.note(line, fmt.Sprintf("the pod; in image %s, run: tenure work %s -- %s", c.Image, kind, strings.TrimSpace(command)))
	}
	if s.Timeout != 0 {
		im.note(line, "activeDeadlineSeconds for all attempts together: it is now the timeout of each")
	}
	im.noteOtherKeys(&o.Spec, "schedule", "timeZone", "concurrencyPolicy", "suspend", "jobTemplate")
	im.noteOtherKeys(&spec.JobTemplate.Spec, "backoffLimit", "activeDeadlineSeconds", "template")
	return nil
}

func (im *importer) noteOtherKeys(mapping *yaml.Node, carried ...string) {
	for i := 0; i < len(mapping.Content); i += 2 {
		if key := mapping.Content[i]; !slices.Contains(carried, key.Value) {
			im.note(key.Line, key.Value)
		}
	}
}

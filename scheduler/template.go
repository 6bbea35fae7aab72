package scheduler

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/payload"
)

const maxFollowUps = 4

// Validate returns what is wrong with the job itself. It uses no etcd, and so passes large arguments that a store may have no place for.
func (j Job) Validate() error {
	_, err := j.template()
	return err
}

// Encode checks the job, and returns it in the form in which a workflow or a schedule stores it.
func (j Job) Encode() ([]byte, error) {
	t, err := j.template()
	if err != nil {
		return nil, err
	}
	return lossless.Encode(t, nil)
}

// template checks the job, and reports every problem at once.
func (j Job) template() (schema.Template, error) {
	size, ok := j.measure(maxFollowUps)
	if !ok {
		return schema.Template{}, check.Invalid(fmt.Errorf("follow-ups are nested more than %d deep", maxFollowUps))
	}
	err := errors.Join(check.Size("Args", len(j.Args), payload.MaxSize), check.Size("Args with those of OnFailure and OnCancel", size, 2*payload.MaxSize))
	if err == nil {
		err = check.Depth("Args", j.Args, check.MaxDepth)
	}
	if err != nil {
		return schema.Template{}, err
	}
	err = errors.Join(check.Invalid(j.err), check.Name("Kind", j.Kind), j.check(), j.checkDebounce())
	if len(j.Args) > 0 && !json.Valid(j.Args) {
		err = errors.Join(err, check.Refuse("the arguments are not valid JSON"))
	}
	t := schema.Template{
		Kind:     j.Kind,
		Queue:    cmp.Or(j.Queue, DefaultQueue),
		ID:       j.ID,
		At:       stamp.Of(j.At),
		After:    j.After,
		Labels:   label.Of(j.Labels),
		Priority: int32(j.Priority),
		Key:      j.Key,
		KeyLimit: int32(j.KeyLimit),
		MaxLost:  int32(j.MaxLost),
		Body: schema.Body{
			Args:        j.Args,
			Timeout:     j.Timeout,
			MaxAttempts: j.MaxAttempts,
			Backoff:     j.Backoff,
			MaxBackoff:  j.MaxBackoff,
		},
	}
	j.addFlowControl(&t)
	var badOnFailure, badOnCancel error
	t.OnFailure, badOnFailure = checkFollowUp(&t, "OnFailure", j.OnFailure)
	t.OnCancel, badOnCancel = checkFollowUp(&t, "OnCancel", j.OnCancel)
	return t, errors.Join(err, badOnFailure, badOnCancel)
}

// checkFollowUp checks the job that an option of t names, if any.
func checkFollowUp(t *schema.Template, option string, j *Job) (*schema.Template, error) {
	if j == nil {
		return nil, nil
	}
	next, err := j.template()
	if next.ID != "" && next.ID == t.ID && next.Queue == t.Queue {
		err = errors.Join(err, check.Refuse("its ID is that of the job that it follows, and so is always taken"))
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", option, err)
	}
	return &next, err
}

// measure returns the bytes of the arguments of a job and all its follow-ups. It reports false
// if those are nested more than levels deep.
func (j *Job) measure(levels int) (size int, ok bool) {
	if j == nil {
		return 0, true
	}
	if levels < 0 {
		return 0, false
	}
	onFailure, failureOK := j.OnFailure.measure(levels - 1)
	onCancel, cancelOK := j.OnCancel.measure(levels - 1)
	return len(j.Args) + onFailure + onCancel, failureOK && cancelOK
}

func (o Options) check() error {
	err := errors.Join(
		check.OptionalName("Queue", o.Queue),
		unreserved("ID", o.ID),
		unreserved("Key", o.Key),
		unreserved("Tenant", o.Tenant),
		unreserved("Batch", o.Batch),
		label.Check("Labels", o.Labels),
		o.checkUnique(),
		o.checkExpiry(),
		check.Time("At", o.At),
		check.Between("Priority", o.Priority, math.MinInt32, math.MaxInt32),
		check.Between("KeyLimit", o.KeyLimit, 0, math.MaxInt32),
		check.Between("MaxAttempts", o.MaxAttempts, 0, math.MaxInt32),
		check.Between("MaxLost", o.MaxLost, 0, math.MaxInt32),
		check.AtLeast("Timeout", o.Timeout, 0),
		check.AtLeast("Backoff", o.Backoff, 0),
		check.AtLeast("MaxBackoff", o.MaxBackoff, 0))
	if !o.At.IsZero() && o.After != 0 {
		err = errors.Join(err, check.Refuse("both At and After are set"))
	}
	if o.KeyLimit != 0 && o.Key == "" {
		err = errors.Join(err, check.Refuse("KeyLimit is set without a Key"))
	}
	return err
}

func unreserved(field, name string) error {
	if strings.HasPrefix(name, schema.Reserved) {
		return check.Invalid(fmt.Errorf("%s starts with %q, which is reserved", field, schema.Reserved))
	}
	return check.OptionalName(field, name)
}

// jobOf is the inverse of [Job.template].
func jobOf(t *schema.Template) Job {
	j := Job{Kind: t.Kind, Args: t.Args, Options: Options{
		Queue:       t.Queue,
		ID:          t.ID,
		At:          t.At.Time(),
		After:       t.After,
		Labels:      label.Map[Labels](t.Labels),
		Priority:    int(t.Priority),
		Key:         t.Key,
		KeyLimit:    int(t.KeyLimit),
		Timeout:     t.Timeout,
		MaxAttempts: t.MaxAttempts,
		Backoff:     t.Backoff,
		MaxBackoff:  t.MaxBackoff,
		MaxLost:     int(t.MaxLost),
	}}
	j.readFlowControl(t)
	if t.OnFailure != nil {
		j.OnFailure = new(jobOf(t.OnFailure))
	}
	if t.OnCancel != nil {
		j.OnCancel = new(jobOf(t.OnCancel))
	}
	return j
}

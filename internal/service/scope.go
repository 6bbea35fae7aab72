package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/runner/builtin"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// These hold a request to the scope of a caller that has one.
//
// Tenants share the names of jobs, batches, schedules and webhooks, and concurrency keys. So whatever a tenant's key names gets the
// tenant in front, as in "acme/order-1", unless the name is that of something which is the tenant's already. Another tenant's things
// then cannot be named at all, and look as if they did not exist.

// A request is one of any type.
type request struct{ value reflect.Value }

func (r request) field(key string) *field.Field { return field.Find(field.In(r.value), key) }

// get returns nothing for a key that it lacks.
func (r request) get(key string) string {
	if f := r.field(key); f != nil {
		return f.Get()
	}
	return ""
}

func (r request) set(key, text string) error { return r.field(key).Set(text) }

// pin has a request fail if the record that was judged has been replaced since.
func (r request) pin(incarnation int64) error {
	f := r.field("if_incarnation")
	if t := r.value.Type(); t == reflect.TypeFor[api.JobLookup]() || t == reflect.TypeFor[api.StepName]() {
		f = r.field("incarnation")
	}
	if f != nil && f.Get() == "" {
		return f.Set(strconv.FormatInt(incarnation, 10))
	}
	return nil
}

func (v *visit) outOfScope(noun, name string) error {
	return forbid(fmt.Sprintf("%s %.300q is outside the scope of %q", noun, name, v.Name))
}

// own puts the caller's tenant in front of a name, unless it is there.
func (v *visit) own(name string) string {
	prefix := v.OwnPrefix()
	if v.Tenant == "" || name == "" || strings.HasPrefix(name, prefix) {
		return name
	}
	return prefix + name
}

// An owner is whether something exists, and whether it is within the caller's scope.
type owner struct {
	incarnation int64 // zero if it does not exist
	isOurs      bool
}

// resolve returns the stored name that a caller means. If that is of nothing, its incarnation is zero.
func (v *visit) resolve(noun, name string, find func(name string) (owner, error)) (string, owner, error) {
	for _, candidate := range []string{name, v.own(name)} {
		found, err := find(candidate)
		if errors.Is(err, store.ErrNotFound) {
			found = owner{}
		} else if err != nil {
			return "", found, err
		}
		switch {
		case found.isOurs:
			return candidate, found, nil
		case found.incarnation != 0 && candidate == v.own(name):
			return "", found, v.outOfScope(noun, name)
		}
	}
	return v.own(name), owner{}, nil
}

// rename resolves one of a request's fields.
func (v *visit) rename(r request, key, noun string, find func(name string) (owner, error)) error {
	name, found, err := v.resolve(noun, r.get(key), find)
	if err != nil {
		return err
	}
	return errors.Join(r.set(key, name), r.pin(found.incarnation))
}

func (v *visit) namesPlaces() bool { return len(v.Queues)+len(v.Topics) > 0 }

func (v *visit) checkQueue(queue string) error {
	queue = cmp.Or(queue, scheduler.DefaultQueue)
	if v.namesPlaces() && !slices.Contains(v.Queues, queue) || v.Role == api.CustomerRole {
		return v.outOfScope("queue", queue)
	}
	return nil
}

// checkTopic says the same of a topic that is another's as of one that does not exist.
func (v *visit) checkTopic(ctx context.Context, topic string) error {
	if v.namesPlaces() && !slices.Contains(v.Topics, topic) {
		return v.outOfScope("topic", topic)
	}
	if v.Tenant == "" {
		return nil
	}
	tenant, known := v.owners[topic]
	if !known {
		info, err := v.service.Hooks.Topic(topic).Get(ctx)
		if unlessAbsent(err) != nil {
			return err
		}
		tenant = info.Config.Tenant
		if v.owners == nil {
			v.owners = map[string]string{}
		}
		v.owners[topic] = tenant
	}
	if tenant != v.Tenant {
		return v.outOfScope("topic", topic)
	}
	return nil
}

// reaches takes a refusal for a no.
func reaches(err error) (bool, error) {
	if api.CodeOf(err) == api.Forbidden {
		return false, nil
	}
	return err == nil, err
}

func (v *visit) anywhere(context.Context, request) error { return nil }

// byItem is for a list that leaves out what is outside the scope: see [visit.shows].
func (v *visit) byItem(context.Context, request) error { return nil }

// byJob is for an operation that calls [visit.confineJob] for each job that it is given.
func (v *visit) byJob(context.Context, request) error { return nil }

// byEvent is for one that calls [visit.checkTopic] itself, as for each event.
func (v *visit) byEvent(context.Context, request) error { return nil }

func (v *visit) inQueue(_ context.Context, r request) error { return v.checkQueue(r.get("queue")) }

func (v *visit) forAllTenants() error {
	if v.Tenant != "" {
		return forbid(fmt.Sprintf("this is not for one tenant to see or change, and %q is for tenant %q", v.Name, v.Tenant))
	}
	return nil
}

func (v *visit) onWholeQueue(ctx context.Context, r request) error {
	return cmp.Or(v.forAllTenants(), v.inQueue(ctx, r))
}

func (v *visit) onQueue(_ context.Context, r request) error {
	return cmp.Or(v.forAllTenants(), v.checkQueue(r.get("name")))
}

func (v *visit) onTenant(ctx context.Context, r request) error {
	if v.Tenant == "" {
		return v.inQueue(ctx, r)
	}
	if name := r.get("name"); name != v.Tenant {
		return v.outOfScope("tenant", name)
	}
	if r.field("new") != nil {
		_ = r.set("new", "true") // an error about an unknown tenant would suggest the names of others
	}
	return v.inQueue(ctx, r)
}

// jobOwner looks at one incarnation, or for zero at the latest.
func (v *visit) jobOwner(ctx context.Context, queue string, incarnation int64) func(string) (owner, error) {
	return func(id string) (owner, error) {
		info, err := v.service.lookUp(ctx, api.JobLookup{JobName: api.JobName{InQueue: api.InQueue{Queue: queue}, ID: id}, Incarnation: incarnation})
		return owner{incarnation: info.Incarnation, isOurs: info.Tenant == v.Tenant}, err
	}
}

// liveJobOwner looks only in etcd, and so works while the archive does not.
func (v *visit) liveJobOwner(ctx context.Context, queue string) func(string) (owner, error) {
	return func(id string) (owner, error) {
		for info, err := range v.service.Jobs.Queue(queue).Jobs(ctx, scheduler.Filter{IDs: []string{id}, SkipArchive: true}) {
			return owner{incarnation: info.Incarnation, isOurs: info.Tenant == v.Tenant}, err
		}
		return owner{}, store.ErrNotFound
	}
}

// findJob returns what finds the job in one of a request's fields. That asks the archive only if the tenant's job is not in etcd.
// Several tenants can have had one id, so an incarnation that the request names is the one that is judged.
func (v *visit) findJob(ctx context.Context, r request, key string, incarnationKeys ...string) func(string) (owner, error) {
	var incarnation int64
	for _, key := range incarnationKeys {
		given, _ := strconv.ParseInt(r.get(key), 10, 64) // it is a number, or empty
		incarnation = cmp.Or(incarnation, given)
	}
	queue := r.get("queue")
	inEtcd := v.liveJobOwner(ctx, queue)
	if _, found, err := v.resolve("job", r.get(key), inEtcd); err == nil && found.isOurs && cmp.Or(incarnation, found.incarnation) == found.incarnation {
		return inEtcd
	}
	return func(id string) (owner, error) {
		found, err := v.jobOwner(ctx, queue, incarnation)(id)
		if incarnation != 0 && errors.Is(err, store.ErrNotFound) {
			return v.jobOwner(ctx, queue, 0)(id) // so that the answer is the conflict that it would be without a scope
		}
		return found, err
	}
}

func (v *visit) scheduleOwner(ctx context.Context, queue string) func(string) (owner, error) {
	return func(name string) (owner, error) {
		info, err := v.service.Jobs.Queue(queue).Schedule(name).Get(ctx)
		return owner{incarnation: info.Incarnation, isOurs: info.Job.Tenant == v.Tenant}, err
	}
}

func (v *visit) onJob(ctx context.Context, r request) error {
	if err := v.inQueue(ctx, r); err != nil || v.Tenant == "" {
		return err
	}
	return v.rename(r, "id", "job", v.findJob(ctx, r, "id", "incarnation", "if_incarnation"))
}

// onEntity is [visit.onJob] for an operation that also works between two runs of one id, and that checks the tenant of the run which it meets.
func (v *visit) onEntity(ctx context.Context, r request) error {
	if err := v.inQueue(ctx, r); err != nil || v.Tenant == "" {
		return err
	}
	queue := kv.Reveal(v.service.Jobs).Queue(cmp.Or(r.get("queue"), scheduler.DefaultQueue))
	to, err := queue.Stored.ReadRecipient(ctx, v.service.db.Reader().Gathered(), r.get("id"), "")
	if err != nil || (to.Err == nil || to.IsBetweenRuns) && to.Tenant == v.Tenant {
		return err
	}
	return v.onJob(ctx, r)
}

func (v *visit) onSchedule(ctx context.Context, r request) error {
	if err := v.inQueue(ctx, r); err != nil || v.Tenant == "" {
		return err
	}
	return v.rename(r, "name", "schedule", v.scheduleOwner(ctx, r.get("queue")))
}

// onBatch knows a tenant's batch by its name alone, since a batch can have the jobs of several.
func (v *visit) onBatch(ctx context.Context, r request) error {
	return cmp.Or(v.inQueue(ctx, r), r.set("name", v.own(r.get("name"))))
}

// onMembers is [visit.onBatch] for an act on a batch's jobs, to which someone else may have added another tenant's.
func (v *visit) onMembers(ctx context.Context, r request) error {
	if err := v.onBatch(ctx, r); err != nil || v.Tenant == "" || r.get("name") == "" {
		return err
	}
	for job, err := range v.service.Jobs.Queue(r.get("queue")).Jobs(ctx, scheduler.Filter{Batch: r.get("name")}) {
		if err != nil {
			return err
		}
		if job.Tenant != v.Tenant {
			return forbid(fmt.Sprintf("batch %q has jobs that are outside the scope of %q", r.get("name"), v.Name))
		}
	}
	return nil
}

// onJobs narrows a filter to the tenant.
func (v *visit) onJobs(ctx context.Context, r request) error {
	if err := v.inQueue(ctx, r); err != nil || v.Tenant == "" {
		return err
	}
	if named := r.get("tenant"); named != "" && named != v.Tenant {
		return v.outOfScope("tenant", named)
	}
	var err error
	switch chosen := r.value.Addr().Interface().(type) {
	case *api.Selection:
		err = v.narrow(chosen)
	case *api.JobQuery:
		v.addOwnIDs(&chosen.Filter)
	case *api.DeadLetterQuery:
		v.addOwnIDs(&chosen.Filter)
	case *api.Filter:
		v.addOwnIDs(chosen)
	case *api.Purge:
		err = cmp.Or(checkPurges(chosen.Selection), v.narrow(&chosen.Selection))
	}
	queue := r.get("queue")
	return errors.Join(err, r.set("tenant", v.Tenant),
		v.preferOwn(r, "batch", func(name string) (owner, error) {
			info, err := v.service.Jobs.Queue(queue).Batch(name).Get(ctx)
			return owner{incarnation: info.Incarnation, isOurs: v.own(name) == name}, err
		}),
		v.preferOwn(r, "schedule", v.scheduleOwner(ctx, queue)),
		v.resolveAfter(ctx, r))
}

// preferOwn resolves a name in a filter, and leaves it as it is if the tenant has no such thing. The filter finds only the tenant's jobs either way.
func (v *visit) preferOwn(r request, key string, find func(name string) (owner, error)) error {
	if r.get(key) == "" {
		return nil
	}
	name, found, err := v.resolve(key, r.get(key), find)
	if err != nil || !found.isOurs {
		return err
	}
	return r.set(key, name)
}

// resolveAfter lets a list of summaries start only after a job of the tenant's, since that list says whether the job exists. Whole jobs
// are in the order of their ids, and can go on after one that has been deleted.
func (v *visit) resolveAfter(ctx context.Context, r request) error {
	if r.get("after") == "" {
		return nil
	}
	find := v.findJob(ctx, r, "after", "after_incarnation")
	if r.get("whole") != "" {
		return v.preferOwn(r, "after", find)
	}
	return v.rename(r, "after", "job", find)
}

// addOwnIDs adds each id of a filter as the tenant's key would have chosen it.
func (v *visit) addOwnIDs(f *api.Filter) {
	for _, id := range slices.Clone(f.IDs) {
		if own := v.own(id); own != id && len(own) <= check.MaxName {
			f.IDs = append(f.IDs, own)
		}
	}
}

// narrow refuses a selection that only the tenant would make narrow.
func (v *visit) narrow(chosen *api.Selection) error {
	v.addOwnIDs(&chosen.Filter)
	return checkSelects(*chosen)
}

func (v *visit) onAction(ctx context.Context, r request) error {
	action, err := v.service.actions.get(ctx, r.get("id"))
	if err == nil && !v.showsAction(action) {
		err = fmt.Errorf("action %q is %w", action.ID, store.ErrNotFound)
	}
	return err
}

func (v *visit) onTopic(ctx context.Context, r request) error {
	return v.checkTopic(ctx, r.get("name"))
}

func (v *visit) onWholeTopic(ctx context.Context, r request) error {
	return cmp.Or(v.forAllTenants(), v.onTopic(ctx, r))
}

func (v *visit) inTopic(ctx context.Context, r request) error {
	return v.checkTopic(ctx, r.get("topic"))
}

// onEvent leaves an event whose topic is not named to [Service.findEvent].
func (v *visit) onEvent(ctx context.Context, r request) (err error) {
	if r.get("topic") != "" {
		err = v.inTopic(ctx, r)
	}
	if err == nil && r.get("webhook") != "" {
		err = v.onWebhook(ctx, r)
	}
	return err
}

func (v *visit) onWebhook(ctx context.Context, r request) error {
	for _, key := range []string{"topic", "alert_topic"} {
		if topic := r.get(key); topic != "" {
			if err := v.checkTopic(ctx, topic); err != nil {
				return err
			}
		}
	}
	key := "name"
	if r.field("webhook") != nil {
		key = "webhook"
	}
	asked := r.get(key)
	isOurs := false
	err := v.rename(r, key, "webhook", func(name string) (owner, error) {
		info, err := v.service.Hooks.Webhook(name).Get(ctx)
		if err != nil {
			return owner{}, err
		}
		isOurs, err = reaches(v.checkTopic(ctx, info.Topic))
		return owner{incarnation: info.Incarnation, isOurs: isOurs}, err
	})
	mayCreate := r.field("url") != nil
	if !isOurs && mayCreate && v.Tenant == "" && strings.Contains(asked, "/") {
		return forbid(fmt.Sprintf(`a name with "/" is kept for a tenant, and %q has a scope without one`, v.Name))
	}
	if !isOurs && !mayCreate && (err == nil || api.CodeOf(err) == api.Forbidden) {
		return fmt.Errorf("webhook %q is %w", asked, store.ErrNotFound)
	}
	return err
}

// confineJob holds one job to the scope, and not its follow-ups. given is what the caller wrote, and whole is that with its kind's defaults.
func (v *visit) confineJob(ctx context.Context, given scheduler.Options, whole *scheduler.Job) error {
	if v.IsWhole() {
		return nil
	}
	if err := cmp.Or(v.checkQueue(whole.Queue), v.checkBuiltin(ctx, *whole)); err != nil || v.Tenant == "" {
		return err
	}
	if given.Tenant != "" && given.Tenant != v.Tenant {
		return v.outOfScope("tenant", given.Tenant)
	}
	whole.Tenant = v.Tenant
	whole.Batch = cmp.Or(v.own(given.Batch), whole.Batch)
	whole.Key = cmp.Or(v.own(given.Key), whole.Key)
	if whole.ID == "" {
		return nil
	}
	id, _, err := v.resolve("job", whole.ID, v.liveJobOwner(ctx, whole.Queue))
	whole.ID = id
	return err
}

// checkBuiltin judges what a job of a built-in kind would reach, with the rights of the node that works it.
func (v *visit) checkBuiltin(ctx context.Context, job scheduler.Job) error {
	reach, err := builtin.Check(job.Kind, job.Args)
	switch {
	case err != nil:
		return check.Invalid(err)
	case reach.Credential != "" && !slices.Contains(v.Credentials, reach.Credential):
		return v.outOfScope("credential", reach.Credential)
	case reach.Topic != "":
		return v.checkTopic(ctx, reach.Topic)
	}
	return nil
}

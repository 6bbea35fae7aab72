// Package manifest is the settings of queues, tenants, schedules, topics and webhooks as people write them.
//
// Each setting is a [Field], which is at once a flag of the command, a key in the YAML or JSON file
// that "tenure apply" reads, and a line of output. [Read] checks such a file as a whole, and a
// [Planner] turns it into the steps that make the store agree with it.
package manifest

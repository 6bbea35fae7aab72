// Package manifest reads and writes the YAML or JSON file of "tenure apply", and makes one from other systems' schedules. It uses no etcd.
package manifest

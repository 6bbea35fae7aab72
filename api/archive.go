package api

import (
	"time"
)

// The operations on the archive.
var (
	ArchiveStatus = read[Nothing, Archive]("archive/status", "Show how far the archive is, how large, and what it lacks")
	ArchiveDetach = write[Detachment, Nothing]("archive/detach", "Go on without the archive, whose database stays as it is").slow()
	Charts        = read[ChartQuery, Samples]("charts", "Give the overview's figures for a longer time, from the archive")
)

// EtcdOnly is the part of a request that can do without the archive.
type EtcdOnly struct {
	SkipArchive bool `json:"skip_archive,omitempty" doc:"look only in etcd, which works while the archive does not"`
}

// An Archive is a store's, as it stands. Without one, only its gaps are set.
type Archive struct {
	// Database is SQLite or PostgreSQL, and Node the process that last archived.
	Database string `json:"database,omitempty"`
	Node     string `json:"node,omitempty"`
	// Revision is that of etcd up to which all that has finished is archived, and Lag how long ago that was.
	Revision int64    `json:"revision"`
	Lag      Duration `json:"lag"`
	Problem  string   `json:"problem,omitempty"`
	Bytes    int64    `json:"bytes"`
	MaxBytes int64    `json:"max_bytes"`
	// Either of these keeps dead letters, and the events that a webhook needs, in etcd.
	Full        bool  `json:"full"`
	OnOneMember bool  `json:"on_one_member"`
	Gaps        []Gap `json:"gaps"`
}

// A Gap is a stretch of time of which the archive lacks something.
type Gap struct {
	// Why is no_space, restored or detached.
	Why   string    `json:"why"`
	From  time.Time `json:"from,omitzero"`
	To    time.Time `json:"to"`
	Queue string    `json:"queue,omitempty"`
	Topic string    `json:"topic,omitempty"`
	Count int64     `json:"count,omitempty"`
}

// A Detachment detaches the archive.
type Detachment struct {
	Force bool `json:"force,omitempty" doc:"even if dead letters, or events that a webhook needs, may be nowhere else"`
}

// A ChartQuery asks for samples.
type ChartQuery struct {
	Since Past `json:"since,omitzero" doc:"from this time on, or for this last duration, such as 7d (default: all that the archive has)"`
}

// Samples is at most 360 of each sort, evenly apart. There are none without an archive.
type Samples struct {
	Jobs []JobSample `json:"job_samples"`
	Lag  []LagSample `json:"lag_samples"`
}

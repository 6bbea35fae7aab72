package api

import "time"

// The operations on etcd's members.
var (
	ClusterStatus  = list[Paging, Member]("cluster/status", "List etcd's members, and how each is doing")
	ClusterBackups = list[Paging, Backup]("cluster/backups", "List the backups of the last 30 days, newest first")
	ClusterRemove  = write[Named, Nothing]("cluster/remove", "Retire a member for good, by its name or its address for peers")
)

// A Member is one of etcd's.
type Member struct {
	Name     string `json:"name"`
	ID       string `json:"id"`
	Peer     string `json:"peer"`
	Endpoint string `json:"endpoint"`
	// Healthy says that it answers, and has a leader.
	Healthy bool `json:"healthy"`
	Leader  bool `json:"leader"`
	// Learner says that it is catching up, and has no vote yet.
	Learner bool   `json:"learner"`
	Version string `json:"version,omitempty"`
	Bytes   int64  `json:"bytes,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// A Backup is one that has been made. Its file may have been moved or deleted since.
type Backup struct {
	TakenAt      time.Time `json:"taken_at"`
	Host         string    `json:"host"`
	File         string    `json:"file"`
	Revision     int64     `json:"revision"`
	ArchiveBytes int64     `json:"archive_bytes,omitempty"`
}

// Spare is how many more of the members can be lost. Below zero, they have no quorum.
func Spare(members []Member) int {
	voters := 0
	healthy := 0
	for _, m := range members {
		if !m.Learner {
			voters++
		}
		if !m.Learner && m.Healthy {
			healthy++
		}
	}
	return healthy - (voters/2 + 1)
}

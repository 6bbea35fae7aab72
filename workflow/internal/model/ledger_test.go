package model_test

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// A ledger is the outside world. It knows nothing of Tenure, but that a request with a known id is a repeat.
type ledger struct {
	mu       sync.Mutex
	seen     map[string]bool
	standing map[string]bool // the accounts that are charged
	// excused has the accounts that may be charged again without a refund, since a person has asked for that.
	excused    map[string]bool
	violations []string
	log        []string
}

func newLedger() *ledger {
	return &ledger{seen: map[string]bool{}, standing: map[string]bool{}, excused: map[string]bool{}}
}

func (l *ledger) note(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log = append(l.log, fmt.Sprintf(format, args...))
}

func (l *ledger) violate(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.violations = append(l.violations, fmt.Sprintf(format, args...))
}

func (l *ledger) charge(id, account string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log = append(l.log, fmt.Sprintf("    charge %s, id %s, repeat %t", account, id[len(id)-6:], l.seen[id]))
	if l.seen[id] {
		return
	}
	l.seen[id] = true
	if l.standing[account] && !l.excused[account] {
		l.violations = append(l.violations, account+" was charged twice without a refund between")
	}
	l.standing[account] = true
	delete(l.excused, account)
}

func (l *ledger) refund(id string, accounts []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log = append(l.log, fmt.Sprintf("    refund %s, id %s, repeat %t", accounts, id[len(id)-6:], l.seen[id]))
	if l.seen[id] {
		return
	}
	l.seen[id] = true
	for _, account := range accounts {
		delete(l.standing, account)
	}
}

func (l *ledger) excuse(accounts []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, account := range accounts {
		l.excused[account] = true
	}
}

func (l *ledger) charged() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.standing))
}

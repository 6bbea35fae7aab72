package runner

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// HideCredentials keeps the commands that this process runs from reading its credentials through /proc. It blanks out the
// worker's own variables, and the given secrets among its arguments. [os.Args] must have been copied by then.
// Other processes of the same user can no longer read its memory.
func HideCredentials(secrets ...string) error {
	bounds, err := startupMemory()
	if err != nil {
		return err
	}
	memory, err := os.OpenFile("/proc/self/mem", os.O_RDWR, 0)
	if err != nil {
		return err
	}
	blankSecrets := func(arg []byte) {
		for _, secret := range secrets {
			if i := bytes.LastIndex(arg, []byte(secret)); i >= 0 && i+len(secret) == len(arg) {
				blank(arg[i:])
			}
		}
	}
	blankOwn := func(variable []byte) {
		if _, value, _ := bytes.Cut(variable, []byte("=")); isWorkersOwn(string(variable)) {
			blank(value)
		}
	}
	return errors.Join(
		editStrings(memory, bounds[0], bounds[1], blankSecrets),
		editStrings(memory, bounds[2], bounds[3], blankOwn),
		memory.Close(),
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

func blank(text []byte) { copy(text, bytes.Repeat([]byte("x"), len(text))) }

// startupMemory returns where the process's arguments start and end, and then where its environment does.
func startupMemory() (bounds [4]int64, _ error) {
	stat, err := os.ReadFile("/proc/self/stat")
	if err != nil {
		return bounds, err
	}
	const first = 48 - 3 // as proc(5) counts them, less the fields up to the program's name
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < first+len(bounds) {
		return bounds, fmt.Errorf("/proc/self/stat has only %d fields", len(fields))
	}
	for i := range bounds {
		bounds[i], err = strconv.ParseInt(fields[first+i], 10, 64)
		if err != nil {
			return bounds, err
		}
	}
	return bounds, nil
}

// editStrings lets edit change, in place, each of the strings between two addresses.
func editStrings(memory *os.File, start, end int64, edit func([]byte)) error {
	all := make([]byte, end-start)
	if _, err := memory.ReadAt(all, start); err != nil {
		return err
	}
	for text := range bytes.SplitSeq(all, []byte{0}) {
		edit(text)
	}
	_, err := memory.WriteAt(all, start)
	return err
}

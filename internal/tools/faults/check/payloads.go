package check

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// nothingIsInTheClear looks at the history as it was stored.
func (j *judge) nothingIsInTheClear() {
	for _, c := range j.Changes {
		if strings.Contains(c.Value, Private) {
			j.violate("payloads", "%s has content in the clear", c.Key)
		}
	}
}

// contentWasWhole relies on the handler of [Bulky], which fails only for content that is missing or wrong.
func (j *judge) contentWasWhole(c Change) {
	if !isJob(c.Key) || j.isRecall(c) {
		return
	}
	switch is := decode[job](j, c); {
	case is.Kind != Bulky || decode[job](j, j.state[c.Key]).final():
	case is.State == "succeeded":
		j.Bulky++
	case is.final():
		j.violate("payloads", "%s has ended as %s", c.Key, is.State)
	}
}

// inlineToken matches encrypted content that stays in etcd: its owner, its data key and its ciphertext.
var inlineToken = regexp.MustCompile(`"tenure:payload:(\w+)\.(\w+)\.([\w-]+);"`)

// decrypt gives the other rules the history as it would be without encryption. The load's master key leaves data keys as they are.
func (j *judge) decrypt() {
	keys := map[string][]byte{}
	for _, c := range j.Changes {
		if name, isKey := strings.CutPrefix(c.Key, "payloads/keys/"); isKey && c.Created != 0 {
			keys[name] = decode[struct{ Wrapped []byte }](j, c).Wrapped
		}
	}
	if len(keys) == 0 {
		return
	}
	j.Changes = slices.Clone(j.Changes)
	for i, c := range j.Changes {
		if !strings.HasPrefix(c.Key, "jobs/") { // no rule reads the content of any other key
			continue
		}
		plain := inlineToken.ReplaceAllStringFunc(c.Value, func(token string) string {
			if content := open(keys, token); json.Valid(content) {
				return string(content)
			}
			return token
		})
		j.Changes[i].Value = strings.Replace(plain, `"encrypted":`, `"chunks":`, 1)
	}
	j.EventRows = slices.Clone(j.EventRows)
	for i, row := range j.EventRows {
		j.EventRows[i].Payload = string(open(keys, row.Payload))
	}
}

// open returns nil for a token that does not decrypt.
func open(keys map[string][]byte, token string) []byte {
	const saltSize = 16
	field := inlineToken.FindStringSubmatch(token)
	if field == nil {
		return nil
	}
	owner := field[1]
	sealed, err := base64.RawURLEncoding.DecodeString(field[3])
	if err != nil || len(sealed) < saltSize {
		return nil
	}
	// None of these can fail with such sizes.
	key, _ := hkdf.Expand(sha256.New, keys[owner+"/"+field[2]], "tenure payload "+string(sealed[:saltSize]), 32)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	plain, _ := aead.Open(nil, nil, sealed[saltSize:], []byte(owner)) // it is nil then
	return plain
}

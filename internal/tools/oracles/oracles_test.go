package oracles

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	robfig "github.com/robfig/cron/v3"
	"github.com/stretchr/testify/require"
	"github.com/teambition/rrule-go"

	"github.com/tenure/tenure/internal/cron"
)

func randomField(r *rand.Rand, least, most int, names string) string {
	value := func() int { return least + r.IntN(most-least+1) }
	spell := func(n int) string {
		if names != "" && r.IntN(3) == 0 {
			return strings.Fields(names)[n-least]
		}
		return fmt.Sprint(n)
	}
	var items []string
	for range 1 + r.IntN(4)/3 {
		a, b, step := value(), value(), fmt.Sprint("/", 1+r.IntN(most+5))
		span := spell(min(a, b)) + "-" + spell(max(a, b))
		forms := []string{"*", "*", "?", "*/1", "*" + step, spell(a), spell(a) + step, span, span + step}
		items = append(items, forms[r.IntN(len(forms))])
	}
	return strings.Join(items, ",")
}

func TestTheDialectKubernetesAgreesWithRobfig(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	compared := 0
	for range 5000 {
		text := strings.Join([]string{
			randomField(r, 0, 59, ""), randomField(r, 0, 23, ""), randomField(r, 1, 31, ""),
			randomField(r, 1, 12, "jan FEB Mar apr may jun jul aug sep oct nov dec"), randomField(r, 0, 6, "sun MON Tue wed thu fri sat"),
		}, " ")
		theirs, err := robfig.ParseStandard(text)
		require.NoError(t, err, text)
		at := time.Unix(1_800_000_000+r.Int64N(100_000_000), 0).UTC()
		ours, err := cron.Spec{Text: text, Dialect: cron.Kubernetes}.Parse()
		if theirs.Next(at).IsZero() {
			require.Error(t, err, "%s never fires", text)
			continue
		}
		require.NoError(t, err)
		for range 20 {
			want := theirs.Next(at)
			require.Equal(t, want, ours.Next(at), "%s after %s", text, at)
			at = want
			compared++
		}
	}
	require.Greater(t, compared, 90_000)
}

func randomRule(r *rand.Rand) string {
	pick := func(items ...string) string { return items[r.IntN(len(items))] }
	frequency := pick("YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY")
	text := "FREQ=" + frequency + pick("", "", ";INTERVAL=2", ";INTERVAL=5") + pick("", ";WKST=SU") + pick("", "", ";BYMONTH=1,6", ";BYMONTH=2,3,12")
	switch frequency {
	case "YEARLY":
		text += pick("", ";BYDAY=2TU,-1FR", ";BYMONTHDAY=29,-2", ";BYYEARDAY=1,60,-1", ";BYWEEKNO=2,23,-2;BYDAY=MO,SU", ";BYDAY=MO,WE;BYSETPOS=3,-1")
	case "MONTHLY":
		text += pick("", ";BYDAY=5SA,-2MO", ";BYMONTHDAY=31,1", ";BYDAY=MO,TU,WE,TH,FR;BYSETPOS=1,-1", ";BYDAY=FR;BYMONTHDAY=1,2,3,4,5,6,7")
	default:
		text += pick("", ";BYDAY=SU,TU", ";BYDAY=MO,SA")
	}
	return text + pick("", ";BYHOUR=0,13") + pick("", ";BYMINUTE=5,50") + pick("", ";COUNT=7")
}

func TestRulesAgreeWithRRuleGo(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	compared := 0
	for range 2000 {
		text := "DTSTART:" + time.Unix(1_800_000_000+r.Int64N(100_000_000), 0).UTC().Format("20060102T150405Z") + "\nRRULE:" + randomRule(r)
		ours, err := cron.Parse(text, "")
		if err != nil {
			require.ErrorContains(t, err, "never fires") // the library would search for ever
			continue
		}
		theirs, err := rrule.StrToRRule(text)
		require.NoError(t, err)
		next := theirs.Iterator()
		at := time.Unix(0, 0)
		for range 12 {
			want, more := next()
			at = ours.Next(at)
			require.True(t, want.Equal(at), "%s: %s, not %s", text, want, at)
			if !more {
				break
			}
			compared++
		}
	}
	require.Greater(t, compared, 15_000)
}

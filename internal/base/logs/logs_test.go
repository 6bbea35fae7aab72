package logs

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWithoutALoggerOnlyWarningsAndErrorsReachTheDefault(t *testing.T) {
	var text strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&text, nil)))
	log, _ := Both(nil, nil, "a")
	log.Info("routine")
	log.Warn("stuck")
	require.Regexp(t, `^time=\S+ level=WARN msg=stuck node=a\n$`, text.String())
}

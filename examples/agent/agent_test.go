package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/workflow/workflowtest"
)

func TestARefundWaitsForItsApproval(t *testing.T) {
	ask := workflowtest.Ask(0, say, "a refund, please")
	result := workflowtest.Run(t.Context(), conversation, converse, 0, ask)
	require.JSONEq(t, `{"turn": 0, "doing": "waiting for your approval"}`, string(result.Published[len(result.Published)-1]))
	require.Error(t, result.Answers[0].Err)

	result = workflowtest.Run(t.Context(), conversation, converse, 0, ask, workflowtest.Send(time.Hour, approval, true), workflowtest.Stub("write 0", "done"))
	require.JSONEq(t, `"done"`, string(result.Answers[0].Value))
}

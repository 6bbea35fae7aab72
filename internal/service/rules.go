package service

import (
	"context"
	"slices"

	"github.com/tenure/tenure/api"
)

// A rule says who may use an operation. Without one, nobody may.
type rule struct {
	// roles is those that may, beside an admin.
	roles []api.Role
	// confine holds a request to its caller's scope: see scope.go.
	confine func(*visit, context.Context, request) error

	// isAboutAll stands in for that, and refuses any caller with a scope.
	isAboutAll bool

	// ordinary keeps a write out of the audit trail.
	ordinary bool
	// commitsNothing says that a write has no commit for its audit entry to go with.
	commitsNothing bool
	// waits counts it among its caller's open waits.
	waits bool
}

var (
	operators             = []api.Role{api.OperatorRole}
	producers             = []api.Role{api.ProducerRole}
	workers               = []api.Role{api.WorkerRole}
	customers             = []api.Role{api.CustomerRole}
	readers               = []api.Role{api.ViewerRole, api.OperatorRole}
	readersAndProducers   = slices.Concat(readers, producers)
	readersAndCustomers   = slices.Concat(readers, customers)
	operatorsAndCustomers = slices.Concat(operators, customers)
	operatorsAndProducers = slices.Concat(operators, producers)
	finishers             = slices.Concat(operators, producers, workers)
	everyone              = slices.Concat(readers, producers, customers, workers)
)

var rules = map[string]rule{
	api.About.Name:          {roles: everyone, confine: (*visit).anywhere},
	api.Overview.Name:       {roles: readers, confine: (*visit).byItem},
	api.Doctor.Name:         {roles: readers, confine: (*visit).byItem},
	api.Search.Name:         {roles: readers, confine: (*visit).byItem},
	api.Nodes.Name:          {roles: readers, isAboutAll: true},
	api.Leaders.Name:        {roles: readers, isAboutAll: true},
	api.ClusterStatus.Name:  {roles: readers, isAboutAll: true},
	api.ClusterBackups.Name: {roles: readers, isAboutAll: true},
	api.ArchiveStatus.Name:  {roles: readers, isAboutAll: true},
	api.PayloadsStatus.Name: {roles: readers, isAboutAll: true},
	api.OutboxStatus.Name:   {roles: readers, isAboutAll: true},
	api.OutboxRetry.Name:    {roles: operators, isAboutAll: true},
	api.OutboxDelete.Name:   {isAboutAll: true},
	api.OutboxForget.Name:   {isAboutAll: true},
	api.Charts.Name:         {roles: readers, isAboutAll: true},
	api.Export.Name:         {roles: operators, isAboutAll: true},
	api.AuditList.Name:      {roles: operators, isAboutAll: true},
	api.Apply.Name:          {isAboutAll: true},
	api.ExportWhole.Name:    {isAboutAll: true},
	api.KeysCreate.Name:     {isAboutAll: true},
	api.KeysList.Name:       {isAboutAll: true},
	api.KeysRevoke.Name:     {isAboutAll: true},
	api.WebhooksReseal.Name: {isAboutAll: true},
	api.ArchiveDetach.Name:  {isAboutAll: true},
	api.PayloadsRewrap.Name: {isAboutAll: true},
	api.PayloadsDetach.Name: {isAboutAll: true},
	api.TenantsErase.Name:   {isAboutAll: true},
	api.RecoverSpace.Name:   {isAboutAll: true},
	api.ClusterRemove.Name:  {isAboutAll: true, commitsNothing: true},

	api.WorkersConnect.Name: {roles: workers, confine: (*visit).byJob, ordinary: true, waits: true},

	api.JobsEnqueue.Name:        {roles: producers, confine: (*visit).byJob, ordinary: true},
	api.JobsEnqueueMany.Name:    {roles: producers, confine: (*visit).byJob, ordinary: true},
	api.WorkflowsStart.Name:     {roles: producers, confine: (*visit).byJob, ordinary: true},
	api.JobsGet.Name:            {roles: readersAndProducers, confine: (*visit).onJob},
	api.WorkflowsGet.Name:       {roles: readersAndProducers, confine: (*visit).onJob},
	api.WorkflowsStep.Name:      {roles: readersAndProducers, confine: (*visit).onJob},
	api.JobsWait.Name:           {roles: readersAndProducers, confine: (*visit).onJob, waits: true},
	api.WorkflowsWait.Name:      {roles: readersAndProducers, confine: (*visit).onJob, waits: true},
	api.JobsList.Name:           {roles: readersAndProducers, confine: (*visit).onJobs},
	api.WorkflowsList.Name:      {roles: readersAndProducers, confine: (*visit).onJobs},
	api.JobsCounts.Name:         {roles: readers, confine: (*visit).onJobs},
	api.JobsIDs.Name:            {roles: readers, confine: (*visit).onJobs},
	api.JobsDeadLetters.Name:    {roles: readers, confine: (*visit).onJobs},
	api.WorkflowsRetryPlan.Name: {roles: readers, confine: (*visit).onJob},
	api.WorkflowsSignal.Name:    {roles: producers, confine: (*visit).onEntity},
	api.WorkflowsAsk.Name:       {roles: producers, confine: (*visit).onEntity, waits: true},
	api.WorkflowsAnswer.Name:    {roles: readersAndProducers, confine: (*visit).onEntity, waits: true},
	api.WorkflowsState.Name:     {roles: readersAndProducers, confine: (*visit).onEntity, waits: true},
	api.JobsTail.Name:           {roles: operatorsAndProducers, confine: (*visit).onEntity, waits: true},
	api.JobsTailToken.Name:      {roles: operatorsAndProducers, confine: (*visit).onJob},
	api.JobsFinish.Name:         {roles: finishers, confine: (*visit).anywhere, ordinary: true}, // its token is the authority
	api.JobsLogs.Name:           {roles: operators, confine: (*visit).onJob},
	api.JobsCancel.Name:         {roles: operators, confine: (*visit).onJob},
	api.JobsRetry.Name:          {roles: operators, confine: (*visit).onJob},
	api.WorkflowsCancel.Name:    {roles: operators, confine: (*visit).onJob},
	api.WorkflowsRetry.Name:     {roles: operators, confine: (*visit).onJob},
	api.JobsDelete.Name:         {confine: (*visit).onJob},
	api.JobsCancelAll.Name:      {roles: operators, confine: (*visit).onJobs},
	api.JobsRetryAll.Name:       {roles: operators, confine: (*visit).onJobs},
	api.JobsPurge.Name:          {confine: (*visit).onJobs},
	api.ActionsList.Name:        {roles: readers, confine: (*visit).byItem},
	api.ActionsGet.Name:         {roles: readers, confine: (*visit).onAction},
	api.ActionsStop.Name:        {roles: operators, confine: (*visit).onAction},

	api.BatchesOpen.Name:   {roles: producers, confine: (*visit).onBatch, ordinary: true},
	api.BatchesClose.Name:  {roles: producers, confine: (*visit).onBatch, ordinary: true},
	api.BatchesGet.Name:    {roles: readersAndProducers, confine: (*visit).onBatch},
	api.BatchesWait.Name:   {roles: readersAndProducers, confine: (*visit).onBatch, waits: true},
	api.BatchesList.Name:   {roles: readers, confine: (*visit).inQueue},
	api.BatchesCancel.Name: {roles: operators, confine: (*visit).onMembers},
	api.BatchesRetry.Name:  {roles: operators, confine: (*visit).onMembers},
	api.BatchesDelete.Name: {confine: (*visit).onBatch},

	api.QueuesList.Name:    {roles: readers, confine: (*visit).byItem},
	api.QueuesNames.Name:   {roles: readers, confine: (*visit).byItem},
	api.QueuesConfig.Name:  {roles: readers, confine: (*visit).onQueue},
	api.QueuesPause.Name:   {roles: operators, confine: (*visit).onQueue},
	api.QueuesResume.Name:  {roles: operators, confine: (*visit).onQueue},
	api.QueuesPut.Name:     {confine: (*visit).onQueue},
	api.QueuesUpdate.Name:  {confine: (*visit).onQueue},
	api.QueuesDelete.Name:  {confine: (*visit).onQueue},
	api.TenantsList.Name:   {roles: readers, confine: (*visit).inQueue},
	api.TenantsConfig.Name: {roles: readers, confine: (*visit).onTenant},
	api.TenantsPause.Name:  {roles: operators, confine: (*visit).onTenant},
	api.TenantsResume.Name: {roles: operators, confine: (*visit).onTenant},
	api.TenantsPut.Name:    {confine: (*visit).onWholeQueue},
	api.TenantsUpdate.Name: {confine: (*visit).onWholeQueue},

	api.SchedulesList.Name:     {roles: readers, confine: (*visit).byItem},
	api.SchedulesPreview.Name:  {roles: readers, confine: (*visit).anywhere},
	api.SchedulesGet.Name:      {roles: readers, confine: (*visit).onSchedule},
	api.SchedulesHistory.Name:  {roles: readers, confine: (*visit).onSchedule},
	api.SchedulesPause.Name:    {roles: operators, confine: (*visit).onSchedule},
	api.SchedulesResume.Name:   {roles: operators, confine: (*visit).onSchedule},
	api.SchedulesTrigger.Name:  {roles: operators, confine: (*visit).onSchedule},
	api.SchedulesBackfill.Name: {roles: operators, confine: (*visit).onSchedule},
	api.SchedulesPut.Name:      {confine: (*visit).onSchedule},
	api.SchedulesCreate.Name:   {confine: (*visit).onSchedule},
	api.SchedulesUpdate.Name:   {confine: (*visit).onSchedule},
	api.SchedulesDelete.Name:   {confine: (*visit).onSchedule},
	api.CalendarsList.Name:     {roles: readers, confine: (*visit).onWholeQueue},
	api.CalendarsGet.Name:      {roles: readers, confine: (*visit).onWholeQueue},
	api.CalendarsPut.Name:      {confine: (*visit).onWholeQueue},
	api.CalendarsCreate.Name:   {confine: (*visit).onWholeQueue},
	api.CalendarsUpdate.Name:   {confine: (*visit).onWholeQueue},
	api.CalendarsRead.Name:     {confine: (*visit).anywhere, ordinary: true},
	api.CalendarsDelete.Name:   {confine: (*visit).onWholeQueue},

	api.TopicsList.Name:        {roles: readersAndCustomers, confine: (*visit).byItem},
	api.TopicsGet.Name:         {roles: readersAndCustomers, confine: (*visit).onTopic},
	api.TopicsPut.Name:         {confine: (*visit).onWholeTopic},
	api.TopicsUpdate.Name:      {confine: (*visit).onWholeTopic},
	api.TopicsDelete.Name:      {confine: (*visit).onWholeTopic},
	api.EventsPublish.Name:     {roles: producers, confine: (*visit).byEvent, ordinary: true},
	api.EventsPublishMany.Name: {roles: producers, confine: (*visit).byEvent, ordinary: true},
	api.EventsList.Name:        {roles: readersAndCustomers, confine: (*visit).inTopic},
	api.EventsGet.Name:         {roles: readersAndCustomers, confine: (*visit).onEvent},
	api.EventsFates.Name:       {roles: readersAndCustomers, confine: (*visit).onEvent},
	api.EventsDelete.Name:      {confine: (*visit).onEvent},
	api.EventsResend.Name:      {roles: operatorsAndCustomers, confine: (*visit).onWebhook},

	api.WebhooksList.Name:          {roles: readersAndCustomers, confine: (*visit).byItem},
	api.WebhooksGet.Name:           {roles: readersAndCustomers, confine: (*visit).onWebhook},
	api.WebhooksGivenUp.Name:       {roles: readersAndCustomers, confine: (*visit).onWebhook},
	api.WebhooksLog.Name:           {roles: operatorsAndCustomers, confine: (*visit).onWebhook},
	api.WebhooksPause.Name:         {roles: operatorsAndCustomers, confine: (*visit).onWebhook},
	api.WebhooksResume.Name:        {roles: operatorsAndCustomers, confine: (*visit).onWebhook},
	api.WebhooksSkip.Name:          {roles: operatorsAndCustomers, confine: (*visit).onWebhook},
	api.WebhooksSeek.Name:          {roles: operatorsAndCustomers, confine: (*visit).onWebhook},
	api.WebhooksReplay.Name:        {roles: operatorsAndCustomers, confine: (*visit).onWebhook},
	api.WebhooksRetryGivenUp.Name:  {roles: operatorsAndCustomers, confine: (*visit).onWebhook},
	api.WebhooksCancelReplays.Name: {roles: operatorsAndCustomers, confine: (*visit).onWebhook},
	api.WebhooksTest.Name:          {roles: operatorsAndCustomers, confine: (*visit).onWebhook, commitsNothing: true},
	api.WebhooksCreate.Name:        {roles: customers, confine: (*visit).onWebhook},
	api.WebhooksPut.Name:           {roles: customers, confine: (*visit).onWebhook},
	api.WebhooksUpdate.Name:        {roles: customers, confine: (*visit).onWebhook},
	api.WebhooksRotate.Name:        {roles: customers, confine: (*visit).onWebhook},
	api.WebhooksDelete.Name:        {roles: customers, confine: (*visit).onWebhook},

	api.PortalSettings.Name: {roles: readersAndCustomers, confine: (*visit).anywhere},
	api.PortalPut.Name:      {isAboutAll: true},
	api.PortalLinks.Name:    {roles: customers, confine: (*visit).byEvent},
	revealRoute.Name:        {roles: customers, confine: (*visit).onWebhook, commitsNothing: true},
}

// Roles returns those that may use an operation.
func Roles(route api.Route) []api.Role {
	if !rules[route.Name].exists() {
		return nil
	}
	return slices.Concat(rules[route.Name].roles, []api.Role{api.AdminRole})
}

func (r rule) exists() bool { return r.confine != nil || r.isAboutAll }

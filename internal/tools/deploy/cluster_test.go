package deploy

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	"sigs.k8s.io/yaml"

	"github.com/tenure/tenure/internal/kv/trust"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/tools/cluster"
)

// runCluster starts three members with the arguments and variables that a file gives each. Only their addresses and folders are
// replaced: a member's host name becomes an address of its own on loopback.
func runCluster(t *testing.T, hosts []string, secretsDir string, settingsOf func(host string) (args, env []string)) []*node {
	secrets := t.TempDir()
	for _, name := range []string{"cluster", "cluster-secret", "token", "keys"} {
		require.NoError(t, os.WriteFile(filepath.Join(secrets, name), trust.NewSecret(), 0o400))
	}
	var ports, pairs []string
	for _, address := range cluster.FreeAddresses(t.Context(), 2) {
		ports = append(ports, strings.TrimPrefix(address, "127.0.0.1"))
	}
	for i, host := range hosts {
		pairs = append(pairs, host+":2380", fmt.Sprint("127.0.7.", i+1, ports[1]))
	}

	var starting []func() *node
	for i, host := range hosts {
		own := fmt.Sprint("127.0.7.", i+1)
		replacer := strings.NewReplacer(append(pairs, "--advertise="+host, "--advertise="+own, "0.0.0.0:2379", own+ports[0], "0.0.0.0:2380", own+ports[1],
			"--listen=:8080", "--listen=127.0.0.1:0", secretsDir, secrets, "/data/tenure", t.TempDir())...)
		args, env := settingsOf(host)
		for _, list := range [][]string{args, env} {
			for i := range list {
				list[i] = replacer.Replace(list[i])
			}
		}
		starting = append(starting, begin(t, append(env, "TENURE_LISTEN=127.0.0.1:0"), args...))
	}
	var nodes []*node
	for _, await := range starting {
		nodes = append(nodes, await())
	}
	secret := filepath.Join(secrets, map[bool]string{true: "cluster", false: "cluster-secret"}[secretsDir == "/secrets"])
	require.Contains(t, nodes[0].tenure(t, "cluster", "status", "--cluster-secret-file", secret), "3 of 3 members are healthy")
	return nodes
}

func TestTheStatefulSetFitsKubernetesTypesAndItsPodsFormACluster(t *testing.T) {
	documents := bytes.Split(Must(os.ReadFile(checkout+"/deploy/statefulset.yaml"))(t), []byte("\n---\n"))
	var set apps.StatefulSet
	var service, members core.Service
	require.Len(t, documents, 4)
	require.NoError(t, errors.Join(yaml.UnmarshalStrict(documents[0], &set), yaml.UnmarshalStrict(documents[1], &service),
		yaml.UnmarshalStrict(documents[2], &members), yaml.UnmarshalStrict(documents[3], new(policy.PodDisruptionBudget))))
	require.Equal(t, members.Name, set.Spec.ServiceName)
	require.True(t, members.Spec.PublishNotReadyAddresses)
	require.Equal(t, apps.ParallelPodManagement, set.Spec.PodManagementPolicy)

	var hosts []string
	for i := range *set.Spec.Replicas {
		hosts = append(hosts, fmt.Sprintf("%s-%d.%s", set.Name, i, members.Name))
	}
	nodes := runCluster(t, hosts, "/secrets", func(host string) (args, env []string) {
		pod, _, _ := strings.Cut(host, ".")
		for _, arg := range set.Spec.Template.Spec.Containers[0].Args {
			args = append(args, strings.NewReplacer("$(TENURE_NAME)", pod, "$(NAMESPACE)", "shop").Replace(arg))
		}
		return args, []string{"TENURE_NAME=" + pod}
	})
	status, _ := get(t, nodes[0].Dashboard+"readyz")
	require.Equal(t, 200, status)
}

func TestTheComposeFilesServicesFormACluster(t *testing.T) {
	var file struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
		}
	}
	require.NoError(t, yaml.Unmarshal(Must(os.ReadFile(checkout+"/deploy/compose.yaml"))(t), &file))
	runCluster(t, slices.Sorted(maps.Keys(file.Services)), "/run/secrets", func(host string) (args, env []string) {
		for name, value := range file.Services[host].Environment {
			env = append(env, name+"="+value)
		}
		return file.Services[host].Command, env
	})
}

func TestSystemdAcceptsTheUnit(t *testing.T) {
	unit := strings.Replace(string(Must(os.ReadFile(checkout+"/deploy/tenure.service"))(t)), "/usr/local/bin/tenure", binary, 1)
	path := filepath.Join(t.TempDir(), "tenure.service")
	require.NoError(t, os.WriteFile(path, []byte(unit), 0o644))
	require.NotContains(t, run(t, "", "systemd-analyze", "verify", "--man=no", path), "tenure.service")
}

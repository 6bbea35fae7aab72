package deploy

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	"sigs.k8s.io/yaml"

	. "github.com/tenure/tenure/internal/testkit"
)

// The container's own arguments are run against an etcd with TLS. Only addresses and the secret's folder are replaced.
func TestTheManifestsFitKubernetesTypesAndTheirContainerRuns(t *testing.T) {
	documents := bytes.Split(Must(os.ReadFile(checkout+"/deploy/kubernetes.yaml"))(t), []byte("\n---\n"))
	var deployment apps.Deployment
	var service core.Service
	var budget policy.PodDisruptionBudget
	require.Len(t, documents, 3)
	require.NoError(t, errors.Join(yaml.UnmarshalStrict(documents[0], &deployment), yaml.UnmarshalStrict(documents[1], &service), yaml.UnmarshalStrict(documents[2], &budget)))
	pod := deployment.Spec.Template
	for _, selector := range []map[string]string{deployment.Spec.Selector.MatchLabels, service.Spec.Selector, budget.Spec.Selector.MatchLabels} {
		require.Equal(t, pod.Labels, selector)
	}

	tls := Must(transport.SelfCert(zap.NewNop(), t.TempDir(), []string{"127.0.0.1:0"}, 1, x509.ExtKeyUsageClientAuth))(t)
	etcd := Cluster(t, 1, func(cfg *embed.Config) {
		secure := []url.URL{{Scheme: "https", Host: "127.0.0.1:0"}}
		cfg.ClientTLSInfo, cfg.ListenClientUrls, cfg.AdvertiseClientUrls = tls, secure, secure
	})[0]
	secrets, random := t.TempDir(), []byte(base64.StdEncoding.EncodeToString(make([]byte, 32))+"\n")
	cert, key := Must(os.ReadFile(tls.CertFile))(t), Must(os.ReadFile(tls.KeyFile))(t)
	for name, content := range map[string][]byte{"token": random, "keys": random, "ca.pem": cert, "client.pem": cert, "client-key.pem": key} {
		require.NoError(t, os.WriteFile(filepath.Join(secrets, name), content, 0o400))
	}
	container := pod.Spec.Containers[0]
	var args []string
	for _, arg := range container.Args {
		switch flag, _, _ := strings.Cut(arg, "="); flag {
		case "--endpoints":
			arg = flag + "=" + etcd.Endpoint()
		case "--listen":
			require.Equal(t, fmt.Sprint("--listen=:", container.Ports[0].ContainerPort), arg)
			arg = flag + "=127.0.0.1:0"
		}
		arg = strings.ReplaceAll(arg, "$(NAMESPACE)", "shop")
		args = append(args, strings.Replace(arg, container.VolumeMounts[0].MountPath, secrets, 1))
	}
	n := start(t, args...)
	for path, want := range map[string]int{container.LivenessProbe.HTTPGet.Path: 200, container.ReadinessProbe.HTTPGet.Path: 200, "/metrics": 401} {
		Until(t, fmt.Sprint(path, " answers ", want), func() bool { status, _ := get(t, n.Dashboard+path[1:]); return status == want })
	}
	require.Empty(t, Must(os.ReadDir(n.cmd.Dir))(t), "its file system is read-only")
	require.NoError(t, n.cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(t, n.cmd.Wait())
}

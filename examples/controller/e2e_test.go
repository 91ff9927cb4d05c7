package main

import (
	"cmp"
	"errors"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
)

const (
	// asController is the variable that makes the test binary run main, which saves linking another.
	asController = "OVNLEAK_TEST_AS_CONTROLLER"
	// patience bounds each wait, so that a failure is reported.
	patience = 2 * time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv(asController) != "" {
		main()
		return
	}
	log.SetLogger(logr.Discard())
	m.Run()
}

// The controller is a process of its own, with only its ServiceAccount's token. Its
// sync period is a day, so every step here is the work of a watch or a stream.
func TestOnRealKubernetesAndOVN(t *testing.T) {
	k := startCluster(t)
	ovn := lab.Start(t, lab.Options{})
	cloud, _ := buildCloud(t, ovn.Client(t), leak.Prefixes)
	requireAdvertised := func(s Spec, want bool) {
		t.Helper()
		if routes, cidr := ovn.Advertised(t, bgpRouter), netip.MustParsePrefix(s.CIDR); want {
			require.Contains(t, routes, cidr)
		} else {
			require.NotContains(t, routes, cidr)
		}
	}
	kubeconfig := k.serviceAccountKubeconfig()
	stop := startController(t, kubeconfig, ovn.NB)

	t.Log("The sample is leaked, and another tenant with its range is refused.")
	k.apply("config/sample.yaml")
	k.awaitReady("web", "True OK")
	requireAdvertised(blue, true)
	require.NoError(t, k.Create(t.Context(), &LeakedSubnet{ObjectMeta: metav1.ObjectMeta{Name: "rival"}, Spec: red}))
	k.awaitReady("rival", "False Overlap")

	t.Log("Wiped routes come back.")
	cloud.WipeRoutes(bgpRouter)
	await(t, func(c *assert.CollectT) { assert.Contains(c, ovn.NBCtl(t, "lr-route-list", bgpRouter), blue.CIDR) })
	requireAdvertised(blue, true)

	t.Log("Ready follows the gateway, and the router.")
	cloud.SetGateway("r1")
	k.awaitReady("web", "False GatewayLost")
	cloud.SetGateway("r1", "203.0.113.10/24")
	k.awaitReady("web", "True OK")
	ovn.NBCtl(t, "set", "Logical_Router", "r1", "enabled=false")
	k.awaitReady("web", "False RouterDown")
	ovn.NBCtl(t, "clear", "Logical_Router", "r1", "enabled")
	k.awaitReady("web", "True OK")

	t.Log("An edit moves the leak, which frees its range.")
	web := &LeakedSubnet{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	require.NoError(t, k.Patch(t.Context(), web, client.RawPatch(types.MergePatchType, []byte(`{"spec": {"cidr": "10.0.2.0/24", "switch": "green"}}`))))
	k.awaitReady("web", "True OK")
	k.awaitReady("rival", "True OK")
	requireAdvertised(green, true)

	t.Log("The leak ends with its switch, and returns with it.")
	cloud.DeleteSwitch("green")
	k.awaitReady("web", "False NoSwitch")
	requireAdvertised(green, false)
	addNetwork(cloud, green)
	k.awaitReady("web", "True OK")
	requireAdvertised(green, true)

	t.Log("A controller that stops gives up its lease, and a deletion waits for the next one.")
	require.NotEmpty(t, k.leader())
	stop()
	require.Empty(t, k.leader())
	require.NoError(t, k.Delete(t.Context(), web))
	require.NoError(t, k.Get(t.Context(), client.ObjectKeyFromObject(web), web))
	requireAdvertised(green, true)
	startController(t, kubeconfig, ovn.NB)
	await(t, func(c *assert.CollectT) {
		assert.True(c, apierrors.IsNotFound(k.Get(t.Context(), client.ObjectKey{Name: "web"}, &LeakedSubnet{})))
	})
	requireAdvertised(green, false)
	requireAdvertised(red, true)
}

func await(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, 20*time.Millisecond)
}

// startController runs main until stop is called or the test ends. It must then exit
// cleanly, and the API server must have forbidden it nothing.
func startController(t *testing.T, kubeconfig, nb string) (stop func()) {
	self, err := os.Executable()
	require.NoError(t, err)
	output, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer output.Close()
	cmd := exec.Command(self, "--kubeconfig", kubeconfig, "--nb", nb, "--sync-period", "24h")
	cmd.Env = []string{asController + "=1", "GORACE=" + os.Getenv("GORACE")} // nothing else can lead it to a cluster
	cmd.Stdout, cmd.Stderr = output, output
	require.NoError(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		assert.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, cmd.Wait())
		said, err := os.ReadFile(output.Name())
		assert.NoError(t, err)
		assert.NotContains(t, string(said), "forbidden")
		t.Logf("The controller said:\n%s", said)
	})
	t.Cleanup(stop)
	return stop
}

// cluster is a kube-apiserver and an etcd on loopback, and their administrator's client.
type cluster struct {
	client.Client
	t   *testing.T
	env *envtest.Environment
}

// startCluster returns a cluster that has the example's CRD and RBAC rules.
func startCluster(t *testing.T) *cluster {
	env := &envtest.Environment{
		UseExistingCluster:       new(bool), // false, whatever the environment says
		CRDDirectoryPaths:        []string{"config/crd.yaml"},
		ErrorIfCRDPathMissing:    true,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: patience},
		ControlPlaneStartTimeout: patience,
		ControlPlaneStopTimeout:  patience,
	}
	env.ControlPlane.Etcd = &envtest.Etcd{Path: program(t, "etcd")}
	server := env.ControlPlane.GetAPIServer()
	server.Path = program(t, "kube-apiserver")
	// Left to itself it wants the address of the machine's default route.
	server.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	admin, err := env.Start()
	t.Cleanup(func() { assert.NoError(t, env.Stop()) })
	require.NoError(t, err)

	scheme := newScheme()
	require.NoError(t, clientgoscheme.AddToScheme(scheme))
	k := &cluster{t: t, env: env}
	k.Client, err = client.New(admin, client.Options{Scheme: scheme})
	require.NoError(t, err)
	k.apply("config/rbac.yaml")
	return k
}

// program looks where scripts/setup-kubernetes.sh does, in the same order.
func program(t *testing.T, name string) string {
	userCache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	cache := cmp.Or(os.Getenv("OVNLEAK_CACHE"), filepath.Join(userCache, "ovnleak"))
	for _, dir := range []string{os.Getenv("KUBEBUILDER_ASSETS"), "", filepath.Join(cache, "kubernetes")} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil { // with no folder, it searches the PATH
			return path
		}
	}
	giveUp := t.Skipf
	if os.Getenv("CI") != "" {
		giveUp = t.Fatalf
	}
	giveUp("there is no %s in $KUBEBUILDER_ASSETS, on the PATH or in the cache; run scripts/setup-kubernetes.sh", name)
	return ""
}

// apply creates the objects of a manifest.
func (k *cluster) apply(path string) {
	file, err := os.Open(path)
	require.NoError(k.t, err)
	defer file.Close()
	for documents := yaml.NewYAMLToJSONDecoder(file); ; {
		var o unstructured.Unstructured
		err := documents.Decode(&o)
		if errors.Is(err, io.EOF) {
			return
		}
		require.NoError(k.t, err)
		require.NoError(k.t, k.Create(k.t.Context(), &o, client.FieldValidation(metav1.FieldValidationStrict)))
	}
}

// serviceAccountKubeconfig writes a kubeconfig with a token of the example's
// ServiceAccount, and returns its path once the RBAC rules are in force.
func (k *cluster) serviceAccountKubeconfig() string {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "ovnleak", Name: "ovnleak-controller"}}
	var token authenticationv1.TokenRequest
	require.NoError(k.t, k.SubResource("token").Create(k.t.Context(), account, &token))
	kubeconfig := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: k.env.Config.Host, CertificateAuthorityData: k.env.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}
	path := filepath.Join(k.t.TempDir(), "kubeconfig")
	require.NoError(k.t, clientcmd.WriteToFile(kubeconfig, path))

	config, err := clientcmd.NewDefaultClientConfig(kubeconfig, nil).ClientConfig()
	require.NoError(k.t, err)
	asAccount, err := client.New(config, client.Options{Scheme: k.Scheme()})
	require.NoError(k.t, err)
	await(k.t, func(c *assert.CollectT) {
		assert.NoError(c, asAccount.List(k.t.Context(), &LeakedSubnetList{}))
		assert.True(c, apierrors.IsNotFound(asAccount.Get(k.t.Context(), leaseKey, &coordinationv1.Lease{})))
	})
	err = asAccount.Create(k.t.Context(), &LeakedSubnet{ObjectMeta: metav1.ObjectMeta{Name: "own"}, Spec: blue})
	require.True(k.t, apierrors.IsForbidden(err), "the account may not ask for a leak itself, and got %v", err)
	return path
}

var leaseKey = client.ObjectKey{Namespace: "ovnleak", Name: owner}

// leader returns who holds the controller's lease.
func (k *cluster) leader() string {
	var lease coordinationv1.Lease
	require.NoError(k.t, k.Get(k.t.Context(), leaseKey, &lease))
	return *lease.Spec.HolderIdentity
}

// awaitReady waits for a Ready condition that is about the resource's present spec.
func (k *cluster) awaitReady(name, want string) {
	k.t.Helper()
	await(k.t, func(c *assert.CollectT) {
		var o LeakedSubnet
		require.NoError(c, k.Get(k.t.Context(), client.ObjectKey{Name: name}, &o))
		assert.Equal(c, want, summary(&o, conditionReady), "%+v", o.Status)
		assert.Equal(c, o.Generation, o.Status.ObservedGeneration)
	})
}

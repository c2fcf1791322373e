package harness

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
)

// Denial is a request of a service that RBAC or owner-reference enforcement refused.
type Denial struct {
	Service, Verb, URI, Message string
	Time                        time.Time
}

// Denials reads every denial from the API server's audit log, expected or not.
func (s *Sandbox) Denials() ([]Denial, error) {
	log, err := os.Open(s.Dir.AuditLog())
	if err != nil {
		return nil, fmt.Errorf("cannot check for denials, which needs a sandbox started with --audit: %w", err)
	}
	defer log.Close()
	var denials []Denial
	lines := bufio.NewScanner(log)
	lines.Buffer(nil, 1<<24)
	for lines.Scan() {
		var entry auditv1.Event
		// The last line may be half written.
		if !bytes.Contains(lines.Bytes(), []byte(`"code":403`)) || json.Unmarshal(lines.Bytes(), &entry) != nil {
			continue
		}
		service, ours := strings.CutPrefix(entry.User.Username, "system:serviceaccount:"+layout.Namespace+":basalt-")
		if ours && isDenial(&entry) {
			denials = append(denials, Denial{service, entry.Verb, entry.RequestURI, entry.ResponseStatus.Message, entry.StageTimestamp.Time})
		}
	}
	return denials, lines.Err()
}

// isDenial tells a missing right from the other 403s: quota, PodSecurity, webhooks, a namespace that is going.
func isDenial(entry *auditv1.Event) bool {
	if entry.ResponseStatus == nil || entry.ResponseStatus.Code != http.StatusForbidden {
		return false
	}
	message := entry.ResponseStatus.Message
	return entry.Annotations["authorization.k8s.io/decision"] == "forbid" ||
		strings.Contains(message, "cannot set blockOwnerDeletion") ||
		strings.Contains(message, "cannot set an ownerRef") ||
		strings.Contains(message, "attempting to grant RBAC permissions")
}

// excuse is a period in which a test took a service's rights away on purpose.
type excuse struct {
	Service  string
	From, To time.Time
}

// ExpectDenials excuses a service's denials from now until the test ends. Only serial tests may use it.
func (e *Env) ExpectDenials(service string) {
	from := time.Now()
	e.T.Cleanup(func() {
		// The API server's view of RBAC lags a little behind a restored role.
		text, err := json.Marshal(excuse{Service: service, From: from, To: time.Now().Add(2 * time.Second)})
		e.Must(err)
		e.Must(layout.WriteFile(e.Dir.Path("excuses", fmt.Sprint(service, from.UnixNano())), text))
	})
}

// Revoke takes a verb on a resource, such as "create" on "pods", from a service's
// ClusterRole until restore is called or the test ends. It expects the denials.
func (e *Env) Revoke(service, verb, resource string) (restore func()) {
	e.T.Helper()
	e.ExpectDenials(service)
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "basalt-" + service}}
	e.Get(role)
	shipped := role.Rules
	setRules := func(rules []rbacv1.PolicyRule) {
		e.Get(role)
		role.Rules = rules
		e.Must(e.Client.Update(e.Ctx, role))
	}
	restore = func() { setRules(shipped) }
	e.T.Cleanup(restore)
	setRules(withoutRight(shipped, verb, resource))
	return restore
}

func withoutRight(rules []rbacv1.PolicyRule, verb, resource string) (kept []rbacv1.PolicyRule) {
	for _, rule := range rules {
		if !slices.Contains(rule.Resources, resource) {
			kept = append(kept, rule)
			continue
		}
		others, narrowed := rule.DeepCopy(), rule.DeepCopy()
		others.Resources = slices.DeleteFunc(others.Resources, func(name string) bool { return name == resource })
		narrowed.Resources = []string{resource}
		narrowed.Verbs = slices.DeleteFunc(narrowed.Verbs, func(name string) bool { return name == verb })
		for _, part := range []*rbacv1.PolicyRule{others, narrowed} {
			if len(part.Resources) > 0 && len(part.Verbs) > 0 {
				kept = append(kept, *part)
			}
		}
	}
	return kept
}

// CheckDenials returns an error that lists the denials since a time which no test expected.
func (s *Sandbox) CheckDenials(since time.Time) error {
	denials, err := s.Denials()
	if err != nil {
		return err
	}
	excuses, err := s.excuses()
	if err != nil {
		return err
	}
	var faults []error
	seen := map[string]bool{}
	for _, denial := range denials {
		excused := slices.ContainsFunc(excuses, func(x excuse) bool {
			return x.Service == denial.Service && denial.Time.After(x.From) && denial.Time.Before(x.To)
		})
		if !excused && denial.Time.After(since) && !seen[denial.Message] {
			seen[denial.Message] = true
			faults = append(faults, fmt.Errorf("%s was denied %s %s: %s", denial.Service, denial.Verb, denial.URI, denial.Message))
		}
	}
	return errors.Join(faults...)
}

func (s *Sandbox) excuses() ([]excuse, error) {
	files, err := filepath.Glob(s.Dir.Path("excuses", "*"))
	if err != nil {
		return nil, err
	}
	excuses := make([]excuse, len(files))
	for i, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(text, &excuses[i]); err != nil {
			return nil, err
		}
	}
	return excuses, nil
}

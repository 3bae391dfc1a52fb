package hdfs

import (
	"cmp"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"sync"

	krbclient "github.com/jcmturner/gokrb5/v8/client"
	krbconfig "github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/krberror"
	"github.com/jcmturner/gokrb5/v8/spnego"

	"github.com/berth-serving/berth/internal/base/usertext"
	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
)

// kerberos authenticates requests with SPNEGO.
type kerberos struct {
	// mu keeps two requests from carrying one timestamp, which is taken for a replay.
	mu     sync.Mutex
	client *krbclient.Client
}

func newKerberos(vars, settings env.Vars) (*kerberos, error) {
	keys := keytab.New()
	if keys.Unmarshal([]byte(settings["KERBEROS_KEYTAB"])) != nil {
		// The library's own error quotes the keys.
		return nil, fault.New(fault.Invalid, "KERBEROS_PRINCIPAL is set, but KERBEROS_KEYTAB is not a keytab")
	}
	config, err := kerberosConfig(vars, settings)
	if err != nil {
		return nil, fault.New(fault.Invalid, "cannot read the Kerberos configuration: %w", err)
	}
	user, realm, _ := strings.Cut(settings.Get("KERBEROS_PRINCIPAL"), "@")
	if realm = cmp.Or(realm, config.LibDefaults.DefaultRealm); realm == "" {
		return nil, fault.New(fault.Invalid, "KERBEROS_PRINCIPAL needs a realm, as in user@EXAMPLE.COM")
	}
	config.LibDefaults.DefaultRealm = cmp.Or(config.LibDefaults.DefaultRealm, realm)
	return &kerberos{client: krbclient.NewWithKeytab(user, realm, keys, config, krbclient.DisablePAFXFAST(true))}, nil
}

// kerberosConfig falls back on finding the realm's servers in DNS.
func kerberosConfig(vars, settings env.Vars) (*krbconfig.Config, error) {
	text := settings.Get("KERBEROS_CONFIG")
	if text == "" {
		content, err := os.ReadFile(cmp.Or(vars.Get("KRB5_CONFIG"), "/etc/krb5.conf"))
		if err != nil && (vars.Get("KRB5_CONFIG") != "" || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
		text = cmp.Or(string(usertext.Decode(content)), "[libdefaults]\ndns_lookup_kdc = true\n")
	}
	config, err := krbconfig.NewFromString(text)
	if _, harmless := errors.AsType[krbconfig.UnsupportedDirective](err); harmless {
		return config, nil
	}
	return config, err
}

func (k *kerberos) authorize(req *http.Request) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	err := spnego.SetSPNEGOHeader(k.client, req, "HTTP/"+strings.ToLower(req.URL.Hostname()))
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), krberror.NetworkingError): // The library keeps only the text.
		return fault.New(fault.Unavailable, "cannot reach the Kerberos server: %w", err)
	default:
		return fault.New(fault.Denied, "access denied by Kerberos: %w", err)
	}
}

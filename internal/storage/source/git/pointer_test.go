package git

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/fault"
)

// FuzzLFS reads each text as a pointer and as a .lfsconfig.
func FuzzLFS(f *testing.F) {
	const canonical = "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n"
	oid := strings.Repeat("a", 64)
	f.Add(fmt.Sprintf(canonical, oid, 12))
	f.Add("\r\nversion http://git-media.io/v/2\r\next-0-x sha256:" + oid + "\r\noid sha256:" + oid + "\r\n\r\nsize 0")
	f.Add("[lfs]\n\turl = \"https://store/lfs\" ; note\n[remote \"origin\"]\nlfsurl=x\n")
	repository := &url.URL{Scheme: "https", Host: "forge", Path: "/m.git"}
	f.Fuzz(func(t *testing.T, text string) {
		p, ok := parsePointer(text)
		if !strings.Contains(text, "\r") {
			loose, looseOK := parsePointer(" \r\n" + strings.ReplaceAll(text, "\n", "\r\n\n") + "\r\n")
			require.Equal(t, []any{p, ok}, []any{loose, looseOK})
		}
		if ok {
			require.Contains(t, text, "oid sha256:"+p.OID)
			require.GreaterOrEqual(t, p.Size, int64(0))
			again, _ := parsePointer(fmt.Sprintf(canonical, p.OID, p.Size))
			require.Equal(t, pointer{OID: p.OID, Size: p.Size}, again)
		}
		if endpoint, err := parseLFSConfig(text, repository); err != nil {
			require.Equal(t, fault.Invalid, fault.KindOf(err))
		} else {
			require.Contains(t, []string{"http", "https"}, endpoint.Scheme)
			require.NotEmpty(t, endpoint.Hostname())
		}
	})
}

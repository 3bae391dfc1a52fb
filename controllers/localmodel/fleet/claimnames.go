package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// maxClaimName leaves room for a namespace and two suffixes in the 253 characters of a volume's name.
const maxClaimName = 160

// nameClaims chooses the name of each share's claim. It is the name that KServe would use, unless that is
// taken by another cache's claim, a user's, or one of KServe's that exposes the whole disk. Pod templates
// carry the name, so it is chosen once and kept in status.
func (p *pass) nameClaims(ctx context.Context) error {
	var named, unnamed []*share
	for _, c := range p.caches {
		for _, sh := range c.shares {
			if before := c.Share(sh.Name); before != nil {
				sh.ClaimName, named = before.ClaimName, append(named, sh)
			} else {
				unnamed = append(unnamed, sh)
			}
		}
	}
	for _, sh := range unnamed {
		if sh.ClaimName = sh.cache.GetName() + "-" + sh.Name; len(sh.ClaimName) > maxClaimName {
			sh.ClaimName = names.Label(sh.ClaimName, "")
		}
		taken, err := p.isTaken(ctx, sh)
		if err != nil {
			return err
		}
		if taken || slices.ContainsFunc(named, sh.collides) {
			sh.ClaimName += "-" + sh.id("")[:8]
		}
		named = append(named, sh)
	}
	return nil
}

// id identifies a share of one version. It uses no UID, so that it stays the same after a restore from a backup.
func (s *share) id(version string) string {
	return digest.Bytes(fmt.Appendf(nil, "%s %s %s", s.cache.Key(), s.cache.Copy(version), s.Name))
}

// collides reports whether some namespace could need two claims of one name.
func (s *share) collides(other *share) bool {
	a, b := s.cache.GetNamespace(), other.cache.GetNamespace()
	return s.ClaimName == other.ClaimName && (a == b || a == "" || b == "")
}

func (p *pass) isTaken(ctx context.Context, sh *share) (bool, error) {
	for _, name := range []string{sh.ClaimName, sh.downloadClaim("")} {
		var claims corev1.PersistentVolumeClaimList
		if err := p.live.List(ctx, &claims, client.InNamespace(sh.cache.GetNamespace()), client.MatchingFields{"metadata.name": name}); err != nil {
			return false, fmt.Errorf("looking for claims named %s: %w", name, err)
		}
		if slices.ContainsFunc(claims.Items, func(c corev1.PersistentVolumeClaim) bool {
			return c.Labels[shareLabel] != sh.id("") || c.Labels[modelcache.Label] == ""
		}) {
			return true, nil
		}
	}
	return false, nil
}

// downloadSuffix ends the name of a claim that Jobs write to. The chart's admission policy lets no other pod
// mount one: such a pod could keep writing to the copy after it was published.
const downloadSuffix = ".staging.berth"

func isDownloadClaim(name string) bool { return strings.HasSuffix(name, downloadSuffix) }

func (s *share) downloadClaim(version string) string {
	if version == "" {
		return s.ClaimName + downloadSuffix
	}
	return s.ClaimName + "." + version + downloadSuffix
}

// volumePrefix starts the names of a version's volumes. It is no longer than a claim's name may be.
func (s *share) volumePrefix(version string) string {
	if version == "" {
		return s.ClaimName
	}
	return names.Fit(s.ClaimName, "-"+version, maxClaimName)
}

// Package version holds the release number that the server, the clients and the jars share.
package version

import (
	_ "embed"
	"strings"

	"github.com/flightd/flightd/internal/fault"
)

//go:embed VERSION
var versionFile string

// Current is this release.
var Current = strings.TrimSpace(versionFile)

// Header is the gRPC header in which flightd's own clients and nodes send their release.
// Stock Flight clients omit it, and are not checked.
const Header = "flightd-version"

// Check returns fault.Invalid unless the release of another program is Current. The
// message calls that program peer, and this one self.
func Check(peer, release, self string) error {
	if release == Current {
		return nil
	}
	// Earlier releases report nothing, "plugin", or the Go module's version.
	if release == "" || release[0] < '0' || release[0] > '9' {
		release = "0.2.0 or earlier"
	}
	return fault.Invalid.Errorf("%s is flightd %.32s and %s is flightd %s; install the same release on both", peer, release, self, Current)
}

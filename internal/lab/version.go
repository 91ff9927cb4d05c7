package lab

import "fmt"

// version is an OVN release, such as 25.03.2.
type version struct{ year, month, patch int }

// parseVersion reads the output of ovn-northd --version.
func parseVersion(output string) (version, error) {
	var v version
	if _, err := fmt.Sscanf(output, "ovn-northd %d.%d.%d", &v.year, &v.month, &v.patch); err != nil {
		return v, fmt.Errorf("%.60q is not ovn-northd's version: %w", output, err)
	}
	return v, nil
}

func (v version) String() string { return fmt.Sprintf("%d.%02d.%d", v.year, v.month, v.patch) }

func (v version) hasDynamicRouting() bool { return v.year*100+v.month >= 2503 }

func (v version) advertisesHosts() bool {
	return v.hasDynamicRouting() && v != version{25, 3, 0} && v != version{25, 3, 1}
}

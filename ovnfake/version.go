package ovnfake

import (
	"fmt"
	"slices"
)

const (
	versionOption = "northd_internal_version"

	// versionSuffix stands for the schema and action versions that follow the release.
	versionSuffix = "-20.41.0-77.6"
)

// SetVersion makes the database report an OVN release such as "25.03.0", in
// NB_Global's options:northd_internal_version, and [DB.Routes] behave like it:
// before 25.03.2 a port without networks advertises no hosts, while one with
// networks counts its neighbours' IPv4 NAT addresses among them; and before 25.03
// nothing is advertised. From 26.03.90 on, rows can opt out of being advertised.
// With "" it reports none, and behaves like the newest.
//
// It adds the NB_Global row if there is none. It is not a transaction: it meets
// no fault and is not counted. Streams do hear of it.
func (db *DB) SetVersion(v string) {
	db.mu.Lock()
	defer db.mu.Unlock()
	global := db.store.global()
	if global == nil {
		global = schema[globalTable].newRow(row{uuidColumn: scalar(db.store.newUUID())})
	}
	options := global["options"].without(scalar(versionOption), true)
	if v != "" {
		options = options.with(datum{{versionOption, v + versionSuffix}})
	}
	tx := db.store.begin()
	tx.write(rowKey{globalTable, global.uuid()}, global.with(row{"options": options}))
	db.model = nil
	db.publish(tx.original)
}

// global returns the NB_Global row, or nil.
func (s *store) global() row {
	for _, r := range s.rows[globalTable] {
		return r
	}
	return nil
}

// A release is a year, a month and a patch level. Nil is an unknown one.
type release []int

func (s *store) release() release {
	r := make(release, 3)
	if _, err := fmt.Sscanf(s.global()["options"].get(versionOption), "%d.%d.%d", &r[0], &r[1], &r[2]); err != nil {
		return nil
	}
	return r
}

// before reports whether r is known to be older than the given release.
func (r release) before(other ...int) bool { return r != nil && slices.Compare(r, other) < 0 }

package ovnfake_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/ovnfake"
)

// fatal stands in for a test's *testing.T.
type fatal struct{ *log.Logger }

func (fatal) Helper() {}

func Example() {
	db := ovnfake.New()
	cloud := ovnfake.NewCloud(fatal{log.Default()}, db)
	cloud.BGPRouter("bgp", "203.0.113.1/24")
	cloud.Router("r1", "203.0.113.10/24")
	cloud.Switch("net1")
	cloud.Attach("r1", "net1", "10.0.1.1/24")
	cloud.Port("net1", "vm1", "10.0.1.5")

	vm := netip.MustParseAddr("10.0.1.5")
	fmt.Println(db.Routes("bgp"))
	fmt.Println(db.Trace("bgp", vm))

	cloud.Route("bgp", "10.0.1.0/24", "203.0.113.10")
	fmt.Println(db.Trace("bgp", vm))
	// Output:
	// [203.0.113.1/32]
	// bgp -> dropped: no route to 10.0.1.5
	// bgp -> bgp-interconnect -> public -> r1 -> net1 -> vm1
}

func ExampleDB_LoseReply() {
	db := ovnfake.New()
	insert := ovsdb.Operation{Op: ovsdb.OperationInsert, Table: "Address_Set", Row: ovsdb.Row{"name": "web"}}

	db.LoseReply(errors.New("connection reset"))
	_, err := db.Transact(context.Background(), insert)
	fmt.Println(err)

	// The row is there all the same, so a blind retry fails at commit.
	results, err := db.Transact(context.Background(), insert)
	fmt.Println(err, results[1].Error)
	// Output:
	// connection reset
	// <nil> constraint violation
}

func ExampleDB_BeforeCommit() {
	db := ovnfake.New()
	cloud := ovnfake.NewCloud(fatal{log.Default()}, db)
	cloud.Switch("net1")

	db.BeforeCommit(func() { cloud.DeleteSwitch("net1") })
	results, err := db.Transact(context.Background(), ovsdb.Operation{
		Op: ovsdb.OperationUpdate, Table: "Logical_Switch",
		Where: []ovsdb.Condition{ovsdb.NewCondition("name", ovsdb.ConditionEqual, "net1")},
		Row:   ovsdb.Row{"name": "renamed"},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(results[0].Count, "rows updated")
	// Output: 0 rows updated
}

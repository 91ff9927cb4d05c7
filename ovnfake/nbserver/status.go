package nbserver

import (
	"fmt"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/ovn-kubernetes/libovsdb/ovsdb/serverdb"
)

// This file plays the database in which ovsdb-server describes itself. A client
// made with WithLeaderOnly, as kube-ovn's is, reads and monitors it. It has one
// row, which never changes.

const (
	statusDB   = "_Server"
	statusUUID = "00000000-0000-4000-8000-000000000001"
)

func statusRow() ovsdb.Row {
	return ovsdb.Row{"name": northbound, "model": serverdb.DatabaseModelStandalone, "connected": true, "leader": true}
}

func statusUpdates() ovsdb.TableUpdates2 {
	row := statusRow()
	return ovsdb.TableUpdates2{serverdb.DatabaseTable: {statusUUID: {Initial: &row}}}
}

// selectStatus answers a select of every row, and refuses anything else.
func (s *session) selectStatus(req request, ops []ovsdb.Operation) error {
	if len(ops) != 1 || ops[0].Op != ovsdb.OperationSelect || ops[0].Table != serverdb.DatabaseTable || len(ops[0].Where) > 0 {
		return fmt.Errorf("nbserver takes only a select of all of %s's table %s", statusDB, serverdb.DatabaseTable)
	}
	s.answer(req, []object{{"rows": []ovsdb.Row{statusRow()}}})
	return nil
}

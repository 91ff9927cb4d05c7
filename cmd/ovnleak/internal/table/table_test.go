package table_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/cmd/ovnleak/internal/table"
)

func TestWrite(t *testing.T) {
	var b strings.Builder
	require.NoError(t, table.Write(&b, []string{"name", "n"}, []table.Row{
		{{"网络网"}, {"1", "22"}},
		{{"e\u0301"}, nil},
	}))
	assert.Equal(t, ""+
		"+--------+----+\n"+
		"| name   | n  |\n"+
		"+--------+----+\n"+
		"| 网络网 | 1  |\n"+
		"|        | 22 |\n"+
		"| e\u0301      |    |\n"+
		"+--------+----+\n", b.String())
}

func TestWriteNoRows(t *testing.T) {
	var b strings.Builder
	require.NoError(t, table.Write(&b, []string{"id"}, nil))
	assert.Equal(t, "+----+\n| id |\n+----+\n", b.String())
}

func TestWrap(t *testing.T) {
	assert.Equal(t, []string{"a bb", "c", "toolong", "d"}, table.Wrap("a bb c toolong d", 4))
	assert.Empty(t, table.Wrap("", 4))
}

package release_test

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/release"
)

func TestReleasedAPI(t *testing.T) {
	exports := map[string]string{}
	var public []string
	for line := range strings.Lines(run(t, root, nil, "go", "list", "-deps", "-export", "-f", "{{.ImportPath}} {{.Name}} {{.Export}}", "./...")) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3)
		pkg, name, export := fields[0], fields[1], fields[2]
		exports[pkg] = export
		if strings.HasPrefix(pkg, module) && !strings.Contains(pkg, "/internal/") && name != "main" && export != "" {
			public = append(public, pkg)
		}
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(pkg string) (io.ReadCloser, error) { return os.Open(exports[pkg]) })
	var lines []string
	for _, name := range public {
		pkg, err := compiled.Import(name)
		require.NoError(t, err)
		lines = append(lines, promises(pkg)...)
	}
	release.Check(t, "../../internal/release/testdata/api.txt", lines)
}

// promises lists what a program can rely on in a package, so that a compatible
// change only adds lines.
func promises(pkg *types.Package) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, pkg.Name()+": "+fmt.Sprintf(format, args...)) }
	for _, name := range slices.DeleteFunc(pkg.Scope().Names(), func(name string) bool { return !token.IsExported(name) }) {
		switch o := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			add("const %s %s = %s", name, spell(o.Type()), o.Val().ExactString())
		case *types.Var:
			add("var %s %s", name, spell(o.Type()))
		case *types.Func:
			add("func %s%s", name, strings.TrimPrefix(spell(o.Type()), "func"))
		case *types.TypeName:
			if o.IsAlias() {
				add("type %s = %s", name, spell(types.Unalias(o.Type())))
				continue
			}
			for _, fact := range facts(o.Type().(*types.Named)) {
				add("type %s %s", strings.TrimPrefix(spell(o.Type()), pkg.Name()+"."), fact)
			}
		}
	}
	return lines
}

func facts(named *types.Named) (facts []string) {
	switch shape := named.Underlying().(type) {
	case *types.Struct:
		for field := range shape.Fields() {
			if field.Exported() {
				facts = append(facts, "field "+field.Name()+" "+spell(field.Type()))
			}
		}
		if len(facts) > 0 && types.Comparable(named) { // an opaque one is used by pointer
			facts = append(facts, "comparable")
		}
		facts = append(facts, "struct")
	case *types.Interface:
		// A new method breaks whoever implements it, so one line names them all.
		var names []string
		for method := range shape.Methods() {
			names = append(names, method.Name())
		}
		if slices.ContainsFunc(names, func(name string) bool { return !token.IsExported(name) }) {
			names = []string{"sealed"}
		}
		facts = append(facts, "interface { "+strings.Join(names, ", ")+" }")
	default:
		facts = append(facts, spell(shape))
	}
	byValue := types.NewMethodSet(named)
	for _, set := range []*types.MethodSet{byValue, types.NewMethodSet(types.NewPointer(named))} {
		for method := range set.Methods() {
			kind, o := "method", method.Obj()
			if set != byValue {
				kind = "pointer method"
			}
			if o.Exported() && (set == byValue || byValue.Lookup(nil, o.Name()) == nil) {
				facts = append(facts, kind+" "+o.Name()+strings.TrimPrefix(spell(o.Type()), "func"))
			}
		}
	}
	return append(facts, implemented(named)...)
}

// implemented names the package's sealed interfaces that a type satisfies, since
// the methods that do so are not listed.
func implemented(named *types.Named) (facts []string) {
	scope := named.Obj().Pkg().Scope()
	for _, name := range scope.Names() {
		i, ok := scope.Lookup(name).Type().Underlying().(*types.Interface)
		if _, isType := scope.Lookup(name).(*types.TypeName); !ok || !isType || !token.IsExported(name) || types.IsInterface(named) {
			continue
		}
		if slices.ContainsFunc(slices.Collect(i.Methods()), func(m *types.Func) bool { return !m.Exported() }) && types.Implements(named, i) {
			facts = append(facts, "implements "+name)
		}
	}
	return facts
}

// spell writes a type without the names of parameters, which may change. Another
// module's package keeps its path, which may not.
func spell(t types.Type) string {
	return types.TypeString(unnamed(t), func(p *types.Package) string {
		if strings.HasPrefix(p.Path(), module) && !strings.Contains(p.Path(), "/internal/") {
			return path.Base(p.Path())
		}
		return p.Path()
	})
}

func unnamed(t types.Type) types.Type {
	f, ok := t.(*types.Signature)
	if !ok || f.TypeParams() != nil {
		return t
	}
	strip := func(list *types.Tuple) *types.Tuple {
		var bare []*types.Var
		for v := range list.Variables() {
			bare = append(bare, types.NewParam(token.NoPos, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(bare...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(f.Params()), strip(f.Results()), f.Variadic())
}

func TestOnlyCompatibleChangesKeepEveryPromise(t *testing.T) {
	const before = `package p
const C = 1
type S struct{ A int }
func (S) M(a int) {}
func (S) sealed() {}
type I interface{ M(int) }
type E interface{ sealed() }
func F(a int, f func(b int)) error { return nil }`
	list := func(source string) []string {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "p.go", source, 0)
		require.NoError(t, err)
		pkg, err := new(types.Config).Check(module+"/p", files, []*ast.File{file}, nil)
		require.NoError(t, err)
		return promises(pkg)
	}
	for _, change := range []struct {
		from, to   string
		compatible bool
	}{
		{"A int }", "A int; B string }", true},
		{"a int, f func(b int)", "x int, g func(y int)", true},
		{"const C = 1", "const C, D = 1, 2", true},
		{"const C = 1", "const C = 2", false},
		{"A int }", "A int64 }", false},
		{"A int }", "A int; b []int }", false},
		{"func (S) M", "func (*S) M", false},
		{"func (S) sealed() {}", "", false},
		{"M(int) }", "M(int); N() }", false},
		{"func(b int))", "func(b int), more ...int)", false},
		{"func F", "func f", false},
	} {
		require.Contains(t, before, change.from)
		after := list(strings.Replace(before, change.from, change.to, 1))
		broken := slices.ContainsFunc(list(before), func(line string) bool { return !slices.Contains(after, line) })
		assert.Equal(t, change.compatible, !broken, "%s to %s", change.from, change.to)
	}
}

package rules

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// inspect calls check for each node of the project's source, without its tests.
func inspect(t *testing.T, check func(dir string, n ast.Node) (problem string)) {
	const root = "../../.."
	positions := token.NewFileSet()
	files := 0
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		files++
		dir := strings.TrimPrefix(filepath.ToSlash(filepath.Dir(path)), root+"/")
		for n := range ast.Preorder(file) {
			if problem := check(dir, n); problem != "" {
				t.Errorf("%v: %s", positions.Position(n.Pos()), problem)
			}
		}
		return nil
	})
	require.NoError(t, err)
	require.Greater(t, files, 100)
}

func TestHeadersChangeNoState(t *testing.T) {
	inspect(t, func(_ string, n ast.Node) string {
		var header ast.Stmt
		switch n := n.(type) {
		case *ast.IfStmt:
			header = n.Init
		case *ast.SwitchStmt:
			header = n.Init
		case *ast.ForStmt:
			header = n.Init
			if n.Init == nil {
				header = n.Post // which may only move what the loop has declared
			}
		}
		if assign, ok := header.(*ast.AssignStmt); header == nil || ok && assign.Tok == token.DEFINE {
			return ""
		}
		return "give the statement in this header a line of its own"
	})
}

// go vet checks the literals of other packages' types.
func TestStructLiteralsNameTheirFields(t *testing.T) {
	structs := map[string]bool{}
	inspect(t, func(dir string, n ast.Node) string {
		if spec, ok := n.(*ast.TypeSpec); ok {
			_, structs[dir+"."+spec.Name.Name] = spec.Type.(*ast.StructType)
		}
		return ""
	})
	inspect(t, func(dir string, n ast.Node) string {
		literal, ok := n.(*ast.CompositeLit)
		if !ok || len(literal.Elts) == 0 || literal.Type == nil || !structs[dir+"."+types.ExprString(literal.Type)] {
			return ""
		}
		if _, keyed := literal.Elts[0].(*ast.KeyValueExpr); keyed {
			return ""
		}
		return "name the fields"
	})
}

func TestOnlySchemasBuildWrites(t *testing.T) {
	actors := regexp.MustCompile(`^(scheduler|webhook|workflow|admin|internal/jobs|internal/hooks)\b`)
	builders := []string{"kv.Op"}
	inspect(t, func(dir string, n ast.Node) string {
		f, ok := n.(*ast.FuncDecl)
		if ok && dir == "internal/kv" && f.Recv == nil && f.Type.Results.NumFields() == 1 {
			if result := types.ExprString(f.Type.Results.List[0].Type); result == "Op" || result == "Guard" {
				builders = append(builders, "kv."+f.Name.Name)
			}
		}
		return ""
	})
	require.Subset(t, builders, []string{"kv.Encode", "kv.Delete", "kv.Absent", "kv.ValueIs"})
	inspect(t, func(dir string, n ast.Node) string {
		selector, ok := n.(*ast.SelectorExpr)
		if ok && actors.MatchString(dir) && !strings.HasSuffix(dir, "/schema") && slices.Contains(builders, types.ExprString(selector)) {
			return "make this write a transition of its schema package"
		}
		return ""
	})
}

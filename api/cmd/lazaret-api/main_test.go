package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"lazaret-api": main}) }

func TestScripts(t *testing.T) { testscript.Run(t, testscript.Params{Dir: "testdata"}) }

// The API holds every file and every token, so it must give a file no way in.
func TestItStartsNoProcessAndParsesNoFile(t *testing.T) {
	forbidden := regexp.MustCompile(`^"(os/exec|plugin|C|archive/.*|compress/.*|image.*|.*pdf.*|github.com/lazaret-sandbox/lazaret/([^a]|a[^p]|ap[^i]|api[^/]).*)"$`)
	forEncoding, files := []string{`"image"`, `"image/color"`, `"image/jpeg"`}, 0
	err := filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "/testkit/") {
			return err
		}
		files++
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			return err
		}
		isEncoder := filepath.Dir(path) == "../../internal/pictures"
		ast.Inspect(file, func(node ast.Node) bool {
			if imported, ok := node.(*ast.ImportSpec); ok && isEncoder && imported.Name == nil && slices.Contains(forEncoding, imported.Path.Value) {
				return false
			} else if ok && (forbidden.MatchString(imported.Path.Value) || strings.Contains(imported.Path.Value, "testkit")) {
				t.Errorf("%s imports %s", path, imported.Path.Value)
			}
			if used, ok := node.(*ast.SelectorExpr); ok && slices.Contains([]string{"StartProcess", "ForkExec", "Syscall", "RawSyscall"}, used.Sel.Name) {
				t.Errorf("%s uses %s", path, used.Sel.Name)
			}
			if used, ok := node.(*ast.SelectorExpr); ok && isEncoder && strings.HasPrefix(used.Sel.Name, "Decode") {
				t.Errorf("%s uses %s", path, used.Sel.Name)
			}
			return true
		})
		return nil
	})
	if err != nil || files < 20 {
		t.Errorf("%d files: %v", files, err)
	}
	if module, err := os.ReadFile("../../go.mod"); err != nil || strings.Contains(string(module), "replace") || strings.Contains(string(module), "lazaret v") {
		t.Errorf("go.mod has a replace, or needs the root module: %v", err)
	}
}

// Command settingsdoc writes the reference in docs/settings.md from the comments and defaults of the package settings.
// Run it in the repository's root.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-serving/berth/internal/operator/settings"
)

const (
	page   = "docs/settings.md"
	source = "internal/operator/settings"
	marker = "<!-- `make generate` writes the rest of this page from " + source + ". -->\n"
)

var (
	firstSentence = regexp.MustCompile(`^.*?\. `)
	otherPage     = regexp.MustCompile(`docs/([a-z-]+\.md)`)
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	old, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	introduction, _, found := strings.Cut(string(old), marker)
	if !found {
		return fmt.Errorf("%s lacks the line %s", page, marker)
	}
	r := &reference{types: map[string]*ast.GenDecl{}}
	if err := r.readTypes(); err != nil {
		return err
	}
	sections := settings.Defaults(settings.Installation{ClusterDomain: "cluster.local"}).Sections()
	for _, key := range slices.Sorted(maps.Keys(sections)) {
		r.section(key, reflect.ValueOf(sections[key]).Elem())
	}
	if len(r.uncommented) > 0 {
		return fmt.Errorf("give these fields in %s a comment: %s", source, strings.Join(r.uncommented, ", "))
	}
	return os.WriteFile(page, []byte(introduction+marker+r.text.String()), 0o644)
}

// A reference is the text so far, and the declarations from which it is written.
type reference struct {
	types       map[string]*ast.GenDecl
	text        strings.Builder
	uncommented []string
}

func (r *reference) readTypes() error {
	files, err := filepath.Glob(source + "/*.go")
	if err != nil {
		return err
	}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			return err
		}
		for _, declaration := range file.Decls {
			if d, ok := declaration.(*ast.GenDecl); ok && d.Tok == token.TYPE {
				r.types[d.Specs[0].(*ast.TypeSpec).Name.Name] = d
			}
		}
	}
	return nil
}

// section leaves out the first sentence of the type's comment, which only names the key.
func (r *reference) section(key string, defaults reflect.Value) {
	name := defaults.Type().Name()
	about := strings.Replace(firstSentence.ReplaceAllString(prose(r.types[name].Doc), ""), "It ", "This key ", 1)
	fmt.Fprintf(&r.text, "\n## %s\n\n%s\n\n", key, about)
	r.fields("", ast.NewIdent(name), defaults)
}

// fields lists those of a struct, and of the structs inside it.
func (r *reference) fields(prefix string, declared ast.Expr, defaults reflect.Value) {
	if name, ok := declared.(*ast.Ident); ok {
		declared = r.types[name.Name].Specs[0].(*ast.TypeSpec).Type
	}
	for i, field := range declared.(*ast.StructType).Fields.List {
		info, value := defaults.Type().Field(i), defaults.Field(i)
		name := prefix + info.Tag.Get("json")
		switch {
		case info.Anonymous:
			r.fields(prefix, field.Type, value)
		case value.Kind() == reflect.Struct:
			r.fields(name+".", field.Type, value)
		case field.Doc == nil:
			r.uncommented = append(r.uncommented, info.Name)
		case value.IsZero():
			fmt.Fprintf(&r.text, "- `%s`%s\n", name, strings.TrimPrefix(prose(field.Doc), info.Name))
		default:
			fmt.Fprintf(&r.text, "- `%s`%s The default is `%v`.\n", name, strings.TrimPrefix(prose(field.Doc), info.Name), value)
		}
	}
}

// prose puts a comment on one line, and links the pages that it names.
func prose(comment *ast.CommentGroup) string {
	return otherPage.ReplaceAllString(strings.Join(strings.Fields(comment.Text()), " "), "[$1]($1)")
}

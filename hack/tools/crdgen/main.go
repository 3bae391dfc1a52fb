// Command crdgen writes Berth's CRDs. It is controller-gen's CRD generator with one more step,
// which shrinks the embedded Kubernetes types so that each CRD fits a client-side kubectl apply.
//
// Usage, from the apis module: crdgen OUTPUT_DIR
package main

import (
	"log"
	"os"
	"path/filepath"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-tools/pkg/crd"
	"sigs.k8s.io/controller-tools/pkg/genall"
)

// conversion is that of a default installation. The manager fills in its own namespace and authority.
var conversion = &apiextensionsv1.CustomResourceConversion{
	Strategy: apiextensionsv1.WebhookConverter,
	Webhook: &apiextensionsv1.WebhookConversion{
		ConversionReviewVersions: []string{"v1"},
		ClientConfig: &apiextensionsv1.WebhookClientConfig{
			Service: &apiextensionsv1.ServiceReference{Namespace: "kserve", Name: "berth-llmisvc-webhook", Path: new("/convert")},
		},
	},
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: crdgen OUTPUT_DIR")
	}
	var g genall.Generator = generator{}
	run, err := genall.Generators{&g}.ForRoots("./...")
	if err != nil {
		log.Fatal(err)
	}
	if failed := run.Run(); failed {
		os.Exit(1)
	}
}

type generator struct{ crd.Generator }

func (generator) Generate(ctx *genall.GenerationContext) error {
	parser := &crd.Parser{Collector: ctx.Collector, Checker: ctx.Checker}
	crd.AddKnownTypes(parser)
	for _, root := range ctx.Roots {
		parser.NeedPackage(root)
	}
	for ident := range parser.Types {
		if isOurs(ident) {
			parser.NeedSchemaFor(ident)
		}
	}
	shrink(parser.Schemata)

	for _, kind := range crd.FindKubeKinds(parser, crd.FindMetav1(ctx.Roots)) {
		if !strings.HasSuffix(kind.Group, "serving.kserve.io") {
			continue // the package of an embedded type has kinds too
		}
		parser.NeedCRDFor(kind, nil)
		def := parser.CustomResourceDefinitions[kind]
		crd.FixTopLevelMetadata(def)
		for _, version := range def.Spec.Versions {
			finish(version.Schema.OpenAPIV3Schema, kind.Kind)
			if !version.Storage {
				abridge(version.Schema.OpenAPIV3Schema)
			}
		}
		if len(def.Spec.Versions) > 1 {
			def.Spec.Conversion = conversion
		}
		if err := write(filepath.Join(os.Args[1], def.Name+".yaml"), def); err != nil {
			return err
		}
	}
	return nil
}

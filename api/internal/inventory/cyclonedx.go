package inventory

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	cdx "github.com/CycloneDX/cyclonedx-go"
)

// WriteCycloneDX writes the snapshot as CycloneDX 1.6. The same snapshot always yields the same bytes.
func (s Snapshot) WriteCycloneDX(to io.Writer) error {
	_, revision, _ := strings.Cut(s.Source, "@")
	properties := []cdx.Property{
		{Name: "lazaret:source", Value: s.Source},
		{Name: "lazaret:observed_ref", Value: s.ObservedRef},
		{Name: "lazaret:observed_at", Value: s.ObservedAt},
		{Name: "lazaret:operation_id", Value: s.OperationID},
	}
	for _, manifest := range s.Manifests {
		properties = append(properties, cdx.Property{Name: "lazaret:manifest", Value: manifest.SHA256 + " " + manifest.Path})
	}
	components := make([]cdx.Component, len(s.Packages))
	for i, p := range s.Packages {
		components[i] = cdx.Component{
			BOMRef: fmt.Sprint("package-", i+1), Type: cdx.ComponentTypeLibrary, Name: p.Name, PackageURL: p.PURL,
			Version:  fmt.Sprintf("%.1024s", p.Version), // CycloneDX's own limit.
			Evidence: &cdx.Evidence{Occurrences: &[]cdx.EvidenceOccurrence{{Location: p.Manifest}}},
		}
	}

	bom := cdx.NewBOM()
	// The id is as long as a UUID. Two of its digits are replaced to mark it as version 8, whose other bits are free.
	bom.SerialNumber = fmt.Sprintf("urn:uuid:%s-%s-8%s-8%s-%s", s.ID[:8], s.ID[8:12], s.ID[13:16], s.ID[17:20], s.ID[20:])
	bom.Components = &components
	bom.Metadata = &cdx.Metadata{
		Timestamp: s.EndedAt.Format(time.RFC3339), Properties: &properties,
		Tools: &cdx.ToolsChoice{Components: &[]cdx.Component{{Type: cdx.ComponentTypeApplication, Name: "syft", Version: s.ScannerVersion}}},
		Component: &cdx.Component{
			BOMRef: "source", Type: cdx.ComponentTypeApplication, Name: s.Slug, Version: revision,
			Hashes: &[]cdx.Hash{{Algorithm: cdx.HashAlgoSHA256, Value: s.ArchiveSHA256}},
		},
	}
	// No scan can know that it has everything.
	aggregate := cdx.CompositionAggregateUnknown
	if slices.ContainsFunc(s.Manifests, func(m Manifest) bool { return m.Status != Parsed }) {
		aggregate = cdx.CompositionAggregateIncomplete
	}
	bom.Compositions = &[]cdx.Composition{{Aggregate: aggregate, Assemblies: &[]cdx.BOMReference{"source"}}}
	return cdx.NewBOMEncoder(to, cdx.BOMFileFormatJSON).EncodeVersion(bom, cdx.SpecVersion1_6)
}

package testpdf

// TaxLikeForm returns a form as tax offices publish them: a field with a script, and the same form as static XFA.
func TaxLikeForm() PDF {
	return PDF{
		Catalog: "/AcroForm<</Fields[6 0 R]/XFA 7 0 R/DA(/F1 10 Tf)/DR<</Font<</F1 5 0 R>>>>>>/Names<</JavaScript<</Names[(start) 8 0 R]>>>>",
		Page:    "/Annots[6 0 R]",
		Content: Stream("", "BT /F1 18 Tf 72 720 Td (Income tax return) Tj ET 0 0.4 0 rg 72 100 468 40 re f"),
		Objects: []string{
			"<</Type/Annot/Subtype/Widget/FT/Tx/T(income)/V(1200)/F 4/Rect[72 650 272 670]/P 3 0 R/AA<</K 8 0 R>>/AP<</N 9 0 R>>>>",
			Stream("", `<xdp:xdp xmlns:xdp="http://ns.adobe.com/xdp/"><template/></xdp:xdp>`),
			"<</S/JavaScript/JS(AFNumber_Keystroke\\(0\\))>>",
			Stream("/Type/XObject/Subtype/Form/BBox[0 0 200 20]/Resources<</Font<</F1 5 0 R>>>>", "BT /F1 10 Tf 2 5 Td (1200) Tj ET"),
		},
		ExtraPages: 1,
	}
}

// FacturXInvoice returns an invoice with its XML attached.
func FacturXInvoice() PDF {
	return PDF{
		Catalog: "/AF[6 0 R]/Names<</EmbeddedFiles<</Names[(factur-x.xml) 6 0 R]>>>>",
		Objects: []string{
			"<</Type/Filespec/F(factur-x.xml)/UF(factur-x.xml)/AFRelationship/Data/EF<</F 7 0 R/UF 7 0 R>>>>",
			Stream("/Type/EmbeddedFile/Subtype/text#2Fxml", `<?xml version="1.0" encoding="UTF-8"?>
<rsm:CrossIndustryInvoice xmlns:rsm="urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100"><rsm:ExchangedDocument/></rsm:CrossIndustryInvoice>`),
		},
	}
}

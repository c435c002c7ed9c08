package main

import (
	"github.com/lazaret-sandbox/lazaret/internal/sarif"
	"github.com/lazaret-sandbox/lazaret/tools"
	"github.com/lazaret-sandbox/lazaret/tools/pdf"
)

// notChecked is the code, in reports, of a file that had no result when the command stopped.
const notChecked tools.FailureCode = "not_checked"

// sarifRules has one rule for each failure code of check. The code is the rule's id.
func sarifRules() []sarif.Rule {
	rule := func(code tools.FailureCode, title, description, help string) sarif.Rule {
		if pdf.OutcomeOf(code) == pdf.Incomplete {
			description += " The check is incomplete, so the file has not passed."
		}
		return sarif.Rule{ID: string(code), Title: title, Description: description, Help: help}
	}
	return []sarif.Rule{
		rule(pdf.NotPDF, "The file is not a PDF", "The file is empty, or does not begin with %PDF-.",
			"Export the file again, or rename it. If it is a Git LFS pointer, fetch the LFS files before the check."),
		rule(pdf.TooLarge, "The PDF is too large", "The file is above the size limit.",
			"Compress its images, split it, or raise --max-bytes."),
		rule(pdf.Encrypted, "The PDF is encrypted", "The file needs a password to open, or has a permissions password.",
			"Export it without a password. lazaret disarm removes a permissions password, and --allow permissions-password accepts one."),
		rule(pdf.HasActiveContent, "The PDF has active content", "The file holds a script, an attachment, an unsafe link, or something else that does more than show pages.",
			"Replace it with the copy that lazaret disarm writes, which has the same pages and no active content."),
		rule(pdf.Malformed, "The PDF is malformed", "A parser cannot read the file, its damage could hide active content, or it is also a ZIP archive.",
			"Export or download the file again."),
		rule(pdf.PageCount, "The PDF has a wrong number of pages", "The file has no pages or too many, or the parsers count them differently.",
			"If it has too many pages, split it or raise --max-pages. Otherwise export it again."),
		rule(pdf.RenderFailed, "A page of the PDF does not render", "A page could not be drawn, or would take too much time or memory to draw.",
			"Export the file again, with smaller images. If it was too slow, you can also raise --timeout."),
		rule(tools.Timeout, "A parser timed out", "A parser was still running when the file's time ran out.",
			"On a slow machine, raise --timeout or lower --jobs. If it still times out, distrust the file."),
		rule(tools.Crashed, "A parser crashed", "A parser died, or gave output that it never gives for an ordinary file.",
			"Do not open the file: it may be an exploit. Update qpdf and Poppler, and check it again."),
		rule(tools.LimitExceeded, "A parser exceeded a resource limit", "A parser needed more memory, CPU time or output than its sandbox allows.",
			"If you trust the file's source, export a simpler version. Otherwise do not open it."),
		rule(tools.SandboxViolation, "A parser made a forbidden syscall", "The sandbox stopped a parser that did something that no ordinary file makes it do.",
			"Treat the file as an exploit, and do not open it. If ordinary files do the same, update lazaret."),
		rule(tools.ToolUnavailable, "A parser could not be run", "qpdf or Poppler is missing or too old, or its sandbox could not be set up.",
			"Install qpdf 11 or later, poppler-utils and poppler-data. lazaret selftest shows whether the sandbox works."),
		rule(pdf.Unreadable, "The path could not be read", "The path is missing, is forbidden, is not a regular file, or is a directory with no PDF.",
			"Correct the path or its permissions, or skip it with --exclude."),
		rule(notChecked, "The file was not checked", "lazaret stopped before it had a result for the file.",
			"Read the error that lazaret printed, and run it again."),
	}
}

package pdf

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"

	"golang.org/x/sys/unix"
)

// wholeScratch is the semaphore weight of an inspection that has the scratch volume to itself. Any other inspection weighs 1.
const wholeScratch = math.MaxInt32

// inTurn inspects a file beside the others. If the scratch volume has no room for that, it waits
// for them and inspects the file alone. So only a volume that is too full for one file is the host's fault.
func (i *Inspector) inTurn(ctx context.Context, file io.Reader, options Options, do work) (*inspection, error) {
	job := i.newInspection(options)
	rewound, err := rewindable(file, int64(job.options.MaxBytes)+1)
	if err != nil {
		return job, unreadable(err)
	}
	for _, weight := range []int64{1, wholeScratch} {
		if err := i.scratch.Acquire(ctx, weight); err != nil {
			return job, err
		}
		job = i.newInspection(options)
		err = job.run(ctx, rewound(), do)
		if i.scratch.Release(weight); !errors.Is(err, unix.ENOSPC) {
			break
		}
	}
	return job, err
}

// rewindable gives a way to read the first bytes of a file more than once. Only a stream has to be held in memory for that.
func rewindable(file io.Reader, limit int64) (func() io.Reader, error) {
	if whole, is := file.(interface {
		io.ReaderAt
		io.Seeker
	}); is {
		if start, err := whole.Seek(0, io.SeekCurrent); err == nil {
			return func() io.Reader { return io.NewSectionReader(whole, start, limit) }, nil
		}
	}
	content, err := io.ReadAll(io.LimitReader(file, limit))
	return func() io.Reader { return bytes.NewReader(content) }, err
}

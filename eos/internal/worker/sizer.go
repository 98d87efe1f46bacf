package worker

import (
	"errors"
	"math"

	"github.com/eosrelay/relay/eos/internal/commit"
)

const (
	defaultBatchBytes = 1_000_000
	// aloneRecords bounds a transaction whose outputs each take a request.
	aloneRecords = 256
	unlimited    = math.MaxInt32
)

// sizer learns how large a transaction and a record batch may be, and when outputs must be sent alone.
type sizer struct {
	records     int // The most source records in one transaction.
	lastRecords int // How many the latest attempt had.
	batchBytes  int // The largest record batch that every topic written so far accepts.

	// suspectEnd ends the source offsets among whose outputs the broker refused something.
	suspectEnd int64
	// unexplained says that the refusal was for size, and that neither a record nor a topic's limit accounts for it.
	unexplained bool
}

func newSizer() sizer { return sizer{records: unlimited, batchBytes: defaultBatchBytes} }

// options returns how to write the records from offset start on.
func (s *sizer) options(start int64) commit.Options {
	if start < s.suspectEnd {
		return commit.Options{MaxBatchBytes: defaultBatchBytes, Alone: true}
	}
	return commit.Options{MaxBatchBytes: s.batchBytes}
}

func (s *sizer) maxRecords(start int64) int {
	if start < s.suspectEnd {
		return min(s.records, aloneRecords)
	}
	return s.records
}

// fit keeps record batches within the topic's limit.
func (s *sizer) fit(topic Topic) {
	if topic.MaxBatchBytes > 0 && topic.MaxBatchBytes < s.batchBytes {
		s.batchBytes, s.unexplained = topic.MaxBatchBytes, false
	}
}

// failed learns from a failed write of the records below nextOffset.
func (s *sizer) failed(err error, nextOffset int64) {
	if _, guilty := errors.AsType[*commit.GuiltyError](err); guilty {
		s.unexplained = false
		return
	}
	switch {
	case errors.Is(err, commit.ErrRefused):
		s.suspectEnd = max(s.suspectEnd, nextOffset)
		s.unexplained = errors.Is(err, commit.ErrTooLarge)
	case errors.Is(err, commit.ErrTimedOut):
		s.halve()
	}
}

// halve makes the next transaction half as large as the latest attempt, once for each attempt.
func (s *sizer) halve() {
	if s.lastRecords > 0 {
		s.records, s.lastRecords = max(s.lastRecords/2, 1), 0
	}
}

func (s *sizer) committed(nextOffset int64) {
	s.records, s.lastRecords = min(s.records*2, unlimited), 0
	if s.unexplained && nextOffset >= s.suspectEnd {
		// Every output passed alone, so it was the batch, and the topic would not tell us its limit.
		s.batchBytes, s.unexplained = max(s.batchBytes/4, 1), false
	}
}

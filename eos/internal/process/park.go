package process

import (
	"errors"
	"fmt"
	"time"

	"github.com/eosrelay/relay/eos/internal/state"
	"github.com/eosrelay/relay/mapping"
)

// hasRoom lets the limit be passed where nothing that is parked could go on before the partition does.
func (k *parker) hasRoom() bool {
	return k.index.records < int64(k.Max) || k.index.retries.Len()+k.index.followers.Len() == 0 && !k.calls.areUnderWay()
}

var errNoRoom = errors.New("the partition waits for parked records to be released")

// checkRoom returns errNoRoom, and tells people, if the next record or timer cannot be parked.
func (k *parker) checkRoom(isTimer bool) error {
	if k.hasRoom() {
		return nil
	}
	p := k.processor
	k.isFull = true
	cause := fmt.Errorf("RELAY_PARK_MAX=%d is reached, and %w; relay parked list shows why they fail", k.Max, errNoRoom)
	p.partition.Status.AppFailing(k.queue.offsetOfWaiting(0), isTimer, cause)
	if time.Since(k.warnedOfFull) > time.Minute {
		k.warnedOfFull = time.Now()
		p.partition.Topics[0].Log.Warn("partition paused; it resumes by itself", "cause", cause.Error())
	}
	return errNoRoom
}

// parkRecord finishes the first waiting record by parking it. Bad is nil if it only has to wait behind another.
func (k *parker) parkRecord(visit *mapping.Visit, clocks mapping.Clocks, bad *mapping.BadRecordError) error {
	if err := k.checkRoom(false); err != nil {
		return err
	}
	e := &k.queue.waiting[0]
	stored := &state.Parked{Record: e.source[0], Failure: failureOf(bad)}
	addNames(stored, visit)
	stored.Turn = k.index.turnBehind(stored.OrderNames(), 2*int64(clocks.Watermark)+1)
	delete(k.refused, recordName(e.offset))
	step := &parkingStep{kind: parks, failure: stored.Failure}
	changes := []mapping.Change{k.add(stored, clocks, step)}
	k.queue.overlay.add(changes)
	k.queue.finishRecord(mapping.Result{Changes: changes}, clocks, nil)
	k.queue.markLast(step)
	return nil
}

// parkTimer is parkRecord for a timer that is due. Its state still names it. It does nothing if the timer is gone.
func (k *parker) parkTimer(name string, clocks mapping.Clocks, bad *mapping.BadRecordError) error {
	entry, err := k.queue.overlay.Get(name)
	if err != nil || entry.Value == nil {
		return err
	}
	if err := k.checkRoom(true); err != nil {
		return err
	}
	timer, err := newFiring(name, entry)
	if err != nil {
		return err
	}
	timer.span = k.processor.config.Tracer.Start(&timer.record[0])
	stored := parkedTimer(timer, entry)
	stored.Failure = failureOf(bad)
	delete(k.refused, name)
	step := &parkingStep{kind: parks, failure: stored.Failure}
	changes := []mapping.Change{{Name: name}, k.add(stored, clocks, step)}
	k.queue.overlay.add(changes)
	k.queue.finishTimer(timer, mapping.Result{Changes: changes}, clocks, nil)
	k.queue.markLast(step)
	return nil
}

// parkedTimer has its turn behind the records that came while it was not due, and ahead of all others.
func parkedTimer(timer *firing, entry mapping.Entry) *state.Parked {
	due, _, _ := mapping.ParseTimerName(timer.name)
	return &state.Parked{Record: timer.record[0], Timer: timer.name, Origin: string(entry.Value), StateName: orderNameOfTimer(timer.name), Turn: 2 * int64(due)}
}

// add gives a record its id and its place, and returns what stores it.
func (k *parker) add(stored *state.Parked, clocks mapping.Clocks, step *parkingStep) mapping.Change {
	stored.ID = state.ParkedID{Clock: clocks.Record, Sequence: max(time.Now().UnixMicro(), k.index.lastSequence+1)}
	stored.TopicID, stored.Event, stored.Watermark = k.processor.partition.topicOf(&stored.Record).ID, clocks.Event, clocks.Watermark
	r := k.index.insert(stored)
	if stored.Failure != nil {
		k.backOff(r, stored.Failure, 0)
	}
	step.added = append(step.added, r)
	return stored.Change()
}

package httpbody_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

const mib = 1 << 20

func request(size int, chunked bool) *http.Request {
	var body io.Reader = bytes.NewReader(make([]byte, size))
	if chunked {
		body = iotest.DataErrReader(body)
	}
	return httptest.NewRequest(http.MethodPost, "/", body)
}

// admit reads a request of that size into a new Hold.
func admit(b *httpbody.Budget, size int) (*httpbody.Hold, error) {
	hold := b.NewHold()
	_, err := hold.ReadRequest(request(size, false), b.Size())
	return hold, err
}

func TestACallerWaitsBrieflyForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, begin := httpbody.NewBudget(16*mib), time.Now()
		first, err := admit(b, 6*mib)
		require.NoError(t, err)
		refused := request(6*mib, false)
		_, err = b.NewHold().ReadRequest(refused, b.Size())
		assert.ErrorIs(t, err, httpbody.ErrNoMemory)
		assert.Equal(t, httpbody.MaxWait, time.Since(begin))
		rest, _ := io.ReadAll(refused.Body)
		assert.Empty(t, rest, "a caller who is still sending would not see the answer")

		time.AfterFunc(time.Second, first.Close)
		_, err = admit(b, 6*mib)
		assert.NoError(t, err)
		assert.Equal(t, httpbody.MaxWait+time.Second, time.Since(begin))
	})
}

func TestLargeRequestsLeaveRoomForSmallOnesAndForReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := httpbody.NewBudget(16 * mib)
		large, err := admit(b, 8*mib)
		require.NoError(t, err)
		for range 4 {
			_, err = admit(b, mib)
			require.NoError(t, err)
		}
		_, err = admit(b, 1)
		assert.ErrorIs(t, err, httpbody.ErrNoMemory)
		assert.NoError(t, large.Take(t.Context(), 4*mib))
		assert.False(t, large.TryTake(1))
	})
}

func TestARequestAloneMayHaveTheWholeBudget(t *testing.T) {
	_, err := admit(httpbody.NewBudget(4*mib), 4*mib)
	assert.NoError(t, err)
}

func TestHoldsThatWaitForEachOtherDoNotAllFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, begin := httpbody.NewBudget(10), time.Now()
		one, two := b.NewHold(), b.NewHold()
		require.True(t, one.TryTake(5) && two.TryTake(5))
		var waiting sync.WaitGroup
		waiting.Go(func() { assert.NoError(t, one.Take(t.Context(), 5)) })
		synctest.Wait()
		assert.ErrorIs(t, two.Take(t.Context(), 5), httpbody.ErrNoMemory)
		two.Close()
		waiting.Wait()
		assert.ErrorIs(t, one.Take(t.Context(), 1), httpbody.ErrNoMemory, "more than the budget is refused at once")
		assert.Zero(t, time.Since(begin))
	})
}

func TestReadingCountsWhatItKeeps(t *testing.T) {
	const limit = 5000
	for _, chunked := range []bool{false, true} {
		for _, size := range []int{0, 1, 1024, limit, limit + 1} {
			b := httpbody.NewBudget(mib)
			data, err := b.NewHold().ReadRequest(request(size, chunked), limit)
			if size > limit {
				assert.ErrorIs(t, err, httpbody.ErrTooLarge)
			} else {
				assert.NoError(t, err)
				assert.Len(t, data, size)
			}
			rest := b.NewHold()
			assert.True(t, rest.TryTake(int64(mib-cap(data))))
			assert.False(t, rest.TryTake(1))
		}
	}
}

func TestARestoredBodyIsCountedOnce(t *testing.T) {
	b, r := httpbody.NewBudget(4), httptest.NewRequest(http.MethodPost, "/", strings.NewReader("body"))
	data, err := b.NewHold().ReadRequest(r, 4)
	require.NoError(t, err)
	httpbody.Restore(r, data)
	again, err := b.NewHold().ReadRequest(r, 4)
	require.NoError(t, err)
	assert.Equal(t, "body", string(again))
}

func TestValidJSON(t *testing.T) {
	for text, want := range map[string]bool{
		`[NaN, Infinity,-Infinity,{"a":NaN}]`: true, "NaN": true, `["NaN\"", NaN]`: true, `["\\",NaN]`: true,
		"{NaN:1}": false, "[1NaN]": false, "[-NaN]": false, "[NaN NaN]": false, "[nan]": false, `["NaN]`: false, `["\NaN"]`: false,
	} {
		got, err := httpbody.NewBudget(mib).NewHold().ValidJSON(t.Context(), []byte(text))
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
}

func TestAnAnnouncedBodyHoldsLittleUntilItArrives(t *testing.T) {
	const length = 60<<20 + 3
	budget := httpbody.NewBudget(128 << 20)
	body, sender := io.Pipe()
	request := httptest.NewRequest(http.MethodPost, "/", body)
	request.ContentLength = length
	read := make(chan int)
	go func() {
		data, err := budget.NewHold().ReadRequest(request, length)
		assert.NoError(t, err)
		read <- len(data)
	}()
	_, err := sender.Write([]byte("{"))
	require.NoError(t, err)
	other := budget.NewHold()
	assert.True(t, other.TryTake(127<<20))
	other.Close()

	_, err = sender.Write(make([]byte, length-1))
	require.NoError(t, err)
	assert.Equal(t, length, <-read)
}

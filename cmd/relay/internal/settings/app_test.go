package settings

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAppHeadersAsPeopleTypeThem(t *testing.T) {
	two := httpHeader{"Authorization": {"Bearer a=="}, "X-Team": {"pay, bill"}}
	for text, want := range map[string]httpHeader{
		"Authorization: Bearer a==, X-Team: pay, bill":           two,
		"authorization=Bearer a==,x-team=pay, bill":              two,
		"Authorization: Bearer a==\r\n\r\n X-Team :pay, bill\n":  two,
		`{"Authorization": "Bearer a==", "X-Team": "pay, bill"}`: two,
		`Cookie: a=1, b=2, http://c`:                             {"Cookie": {"a=1, b=2, http://c"}},
	} {
		s, err := load(t, "APP_HEADERS="+text)
		require.NoError(t, err, text)
		assert.Equal(t, want, s.AppHeaders, text)
	}
	for _, text := range []string{"Bearer secret", "Idempotency-Key: secret", `{"A": "secret\nB: 1"}`} {
		_, err := load(t, "APP_HEADERS="+text)
		require.ErrorContains(t, err, "RELAY_APP_HEADERS")
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestAppStatusesAndAuthorities(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	server.Close()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	for _, ca := range []string{
		"APP_CA=" + certificate, "APP_CA=" + write(t, certificate),
		"APP_CA_FILE=" + write(t, "\uFEFF"+strings.ReplaceAll(certificate, "\n", "\r\n")),
	} {
		s, err := load(t, ca, "APP_REJECT_STATUS=[400-404, 429]", "APP_DONE_STATUS=none")
		require.NoError(t, err)
		assert.NotNil(t, s.AppCA.pool)
		var mistakes Mistakes
		s.AppURL = "http://localhost:1"
		s.App(&mistakes)
		assert.ErrorContains(t, mistakes.Err(), "does not begin with https")
		assert.Equal(t, statuses{400, 402, 404, 429}, s.AppRejectStatus)
		assert.Equal(t, statuses{}, s.AppDoneStatus)
	}
}

func TestAppMistakes(t *testing.T) {
	const url = "APP_URL=http://localhost:1"
	for want, given := range map[string][]string{
		"RELAY_APP_URL: is required, since RELAY_APP_BATCH is set": {"APP_BATCH=5"},
		"RELAY_APP_URL: want a URL":                                {"APP_URL=payments"},
		"RELAY_APP_BATCH: needs envelopes":                         {url, "APP_BATCH=5", "APP_BODY=value"},
		"RELAY_APP_REJECT_STATUS: has a 2xx":                       {url, "APP_REJECT_STATUS=202"},
		"RELAY_APP_DONE_STATUS: want HTTP status codes":            {url, "APP_DONE_STATUS=conflict"},
		"RELAY_APP_CA: want a CA's certificate":                    {url, "APP_CA_FILE=" + write(t, "not\npem")},
		"RELAY_STATE_KEY: has no effect":                           {url, "APP_BODY=value", "STATE_KEY=.key"},
	} {
		s, err := load(t, given...)
		var mistakes Mistakes
		s.Pipeline(&mistakes)
		mistakes.Merge(err)
		assert.ErrorContains(t, mistakes.Err(), want)
	}
}

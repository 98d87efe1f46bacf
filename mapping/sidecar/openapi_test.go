package sidecar

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/eosrelay/relay/mapping"
)

func loadSpec(t *testing.T) *openapi3.T {
	spec, err := openapi3.NewLoader().LoadFromFile("../../docs/sidecar.openapi.yaml")
	require.NoError(t, err)
	require.NoError(t, spec.Validate(t.Context()))
	return spec
}

func TestRequestsFollowTheOpenAPIFile(t *testing.T) {
	spec := loadSpec(t)
	odd := order()
	odd.Record.Topic, odd.Record.Partition, odd.Record.Key, odd.Record.State = "", new(int32(2)), []byte("\xff\n"), nil
	odd.Record.Headers = []mapping.Header{{Key: "a"}, {Key: "b", Value: []byte{0xFF}}, {Key: "traceparent", Value: []byte(trace)}}
	tombstone := mapping.Call{IdempotencyKey: key, Record: mapping.Record{Source: odd.Record.Source}}
	for _, body := range []Body{Envelopes, Batches, Values} {
		path := spec.Paths.Value("/" + string(body))
		client := clientOf(t, Options{Body: body, NoTarget: true}, func(w http.ResponseWriter, r *http.Request) {
			assert.NoError(t, openapi3filter.ValidateRequest(r.Context(), &openapi3filter.RequestValidationInput{
				Request: r, Route: &routers.Route{Spec: spec, PathItem: path, Operation: path.Post},
			}), body)
			for name := range r.Header {
				if strings.HasPrefix(name, "Relay-") {
					assert.NotNil(t, path.Post.Parameters.GetByInAndName("header", name), name)
				}
			}
			w.WriteHeader(http.StatusNoContent)
		})
		for _, reply := range client.Call(t.Context(), []mapping.Call{order(), odd, tombstone}) {
			assert.Equal(t, "none", outcomeOf(reply))
		}
	}
}

func TestResponsesMeanWhatTheOpenAPIFileSays(t *testing.T) {
	for path, item := range loadSpec(t).Paths.Map() {
		options := Options{Body: Body(path[1:])}
		for status := http.StatusMultipleChoices; status < 600; status++ {
			response := cmp.Or(item.Post.Responses.Status(status), item.Post.Responses.Default()).Value
			assert.Equal(t, response.Extensions["x-outcome"], outcomeOf(replyTo(t, options, status, "why")), "%s %d", path, status)
		}
		for code, response := range item.Post.Responses.Map() {
			status, _ := strconv.Atoi(code)
			want, content := response.Value.Extensions["x-outcome"], response.Value.Content.Get("application/json")
			if content == nil {
				assert.Equal(t, want, outcomeOf(replyTo(t, options, cmp.Or(status, 503), "{}")), "%s %s", path, code)
				continue
			}
			require.NotEmpty(t, content.Examples)
			for name, example := range content.Examples {
				body, err := json.Marshal(example.Value.Value)
				require.NoError(t, err)
				assert.Equal(t, cmp.Or(example.Value.Extensions["x-outcome"], want),
					outcomeOf(replyTo(t, options, status, string(body))), "%s %s", path, name)
			}
		}
	}
}

func TestRepliesThatTheOpenAPIFileRefusesAreOutages(t *testing.T) {
	spec := loadSpec(t)
	for body, replies := range map[Body][]string{
		Envelopes: {
			`null`, `7`, `"ok"`, `{"ok":true}`, `[7]`, `[[{}]]`, `[{},null]`, `{"topic":true}`, `{"partition":-1}`,
			`{"headers":[]}`, `{"timestamp":"now"}`, `{"source":7}`, `{"status":422}`,
		},
		Batches: {`{}`, `[7]`, `[{"error":"no"}]`, `[{"status":"paid"}]`, `[{"status":200,"value":1}]`, `[{"status":1}]`},
	} {
		schema := spec.Paths.Value("/" + string(body)).Post.Responses.Status(200).Value.Content.Get("application/json").Schema.Value
		for _, text := range replies {
			var reply any
			require.NoError(t, json.Unmarshal([]byte(text), &reply))
			assert.Error(t, schema.VisitJSON(reply), text)
			assert.Equal(t, "outage", outcomeOf(replyTo(t, Options{Body: body}, 200, text)), text)
		}
	}
}

// Package sidecar provides a [mapping.App] that POSTs records to an HTTP endpoint. docs/sidecar.md has the protocol.
package sidecar

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/eosrelay/relay/mapping"
)

// Body says what requests and replies hold.
type Body string

// The kinds of body. The zero value is Envelopes.
const (
	// Envelopes sends one envelope, and takes an envelope or an array of them.
	Envelopes Body = "envelope"
	// Batches sends an array of envelopes, and takes an array with one result for each.
	Batches Body = "batch"
	// Values sends the record's value, and takes the output's value.
	Values Body = "value"
)

const (
	defaultTimeout = 30 * time.Second
	maxReplyBytes  = 64 << 20
	// maxUnusedBytes of a body that does not matter are read, to quote them and to keep the connection.
	maxUnusedBytes = 64 << 10
)

var defaultRejections = []int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}

// Options configures a [Client].
type Options struct {
	// Codec gives the format of the values that the app is sent, and of those that are written.
	Codec mapping.Codec
	Body  Body
	// NoTarget says that the pipeline has no target topic. With Values, the reply for a record without a topic is
	// then ignored.
	NoTarget bool
	// Timeout bounds one call, with its reply. The default is 30 s.
	Timeout time.Duration
	// Header is sent with every call.
	Header http.Header
	// RootCAs replaces the system's certificate authorities, unless it is nil.
	RootCAs *x509.CertPool
	// RejectStatus are the codes that mean a bad record. If nil, they are 400, 413 and 422.
	RejectStatus []int
	// DoneStatus are further codes that mean done with no output. They win over RejectStatus.
	DoneStatus []int
}

// Client calls one endpoint. It is safe for concurrent use.
type Client struct {
	options   Options
	endpoint  endpoint
	header    http.Header
	transport *http.Transport
}

// New returns a client for an http, https or unix URL, without connecting to it.
func New(url string, options Options) (*Client, error) {
	endpoint, err := parseEndpoint(url)
	if err != nil {
		return nil, err
	}
	options.Body, options.Timeout = cmp.Or(options.Body, Envelopes), cmp.Or(options.Timeout, defaultTimeout)
	options.Codec.Source = cmp.Or(options.Codec.Source, mapping.JSON)
	options.Codec.Target = cmp.Or(options.Codec.Target, options.Codec.Source)
	if options.RejectStatus == nil {
		options.RejectStatus = defaultRejections
	}
	c := &Client{options: options, endpoint: endpoint, header: commonHeader(endpoint, options)}
	dialer := &net.Dialer{Timeout: options.Timeout}
	// A transport alone follows no redirect. It has no proxy, since the app is near.
	c.transport = &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if endpoint.socket != "" {
				network, address = "unix", endpoint.socket
			}
			return dialer.DialContext(ctx, network, address)
		},
		TLSClientConfig: &tls.Config{RootCAs: options.RootCAs}, TLSHandshakeTimeout: options.Timeout,
		MaxIdleConnsPerHost: 1 << 16, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 1 << 20,
		DisableCompression: true,
	}
	return c, nil
}

// Call implements [mapping.App].
func (c *Client) Call(ctx context.Context, calls []mapping.Call) []mapping.Reply {
	if c.options.Body == Batches {
		return c.callBatch(ctx, calls)
	}
	replies := make([]mapping.Reply, len(calls))
	for i, call := range calls {
		if c.options.Body == Values {
			replies[i] = c.callWithValue(ctx, call)
		} else {
			replies[i] = c.callWithEnvelope(ctx, call)
		}
	}
	return replies
}

// answer is an HTTP response.
type answer struct {
	status     int
	body       []byte // Only its start, unless it holds results.
	retryAfter string
}

// post returns an [*mapping.AppError] if there is no whole answer. Unless wanted, no body holds results.
func (c *Client) post(parent context.Context, header http.Header, body []byte, wanted bool) (answer, error) {
	ctx, cancel := context.WithTimeout(parent, c.options.Timeout)
	defer cancel()
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	request := &http.Request{
		Method: http.MethodPost, URL: c.endpoint.url, Host: c.header.Get("Host"), Header: header,
		ContentLength: int64(len(body)), Body: http.NoBody,
		GetBody: open, // With it, a request that meets a connection which the app has just closed is sent again.
	}
	if len(body) > 0 {
		request.Body, _ = open() // It cannot fail.
	}
	response, err := c.transport.RoundTrip(request.WithContext(ctx))
	if err == nil {
		defer func() { _ = response.Body.Close() }() // It only ends the reading.
		a := answer{status: response.StatusCode, retryAfter: response.Header.Get("Retry-After")}
		if !wanted || !c.holdsResults(a.status) {
			a.body, _ = io.ReadAll(io.LimitReader(response.Body, maxUnusedBytes)) // The status has said all that counts.
			return a, nil
		}
		if a.body, err = readReply(response); err == nil {
			return a, nil
		}
	}
	if ctx.Err() != nil && parent.Err() == nil {
		err = fmt.Errorf("no answer within RELAY_APP_TIMEOUT, %s", c.options.Timeout)
	}
	// A record can make the app hang or hang up, but cannot have done anything before there is a connection.
	failed, isNetwork := errors.AsType[*net.OpError](err)
	return answer{}, &mapping.AppError{Err: fmt.Errorf("call the app: %w", explain(err)), Split: !isNetwork || failed.Op != "dial"}
}

var errReplyTooLarge = errors.New("the reply is over the limit of 64 MiB")

func readReply(response *http.Response) ([]byte, error) {
	if response.ContentLength > maxReplyBytes {
		return nil, errReplyTooLarge
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	if len(body) > maxReplyBytes {
		return nil, errReplyTooLarge
	}
	return body, err
}

func explain(err error) error {
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return fmt.Errorf("%w; RELAY_APP_CA_FILE names a private CA", err)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it closed the connection before its reply was complete")
	}
	return err
}

// holdsResults reports whether the body that goes with a status is the app's results.
func (c *Client) holdsResults(status int) bool {
	return status/100 == 2 && status != http.StatusAccepted && status != http.StatusNoContent &&
		!slices.Contains(c.options.DoneStatus, status)
}

package storagetest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/kyma-connect/kyma-connect/tests/internal/mongod"
)

// The bucket, credentials and region of the S3 server.
const (
	Bucket    = "lake"
	AccessKey = "kyma"
	SecretKey = "s3-Secret/for+tests"
	Region    = "us-east-1"
)

// SeaweedFS is an S3 server and an Iceberg REST catalog.
type SeaweedFS struct {
	S3URL, CatalogURL string
	Client            *s3.Client

	serverProcess
	masterAddress string
	filerURL      string
	ports         []int
}

// StartSeaweedFS returns once an object can be written to Bucket, and the catalog accepts connections.
func StartSeaweedFS() (*SeaweedFS, error) {
	if _, err := exec.LookPath("weed"); err != nil {
		return nil, fmt.Errorf("%w: install SeaweedFS, or run the tests with make, which installs it", err)
	}
	server := &SeaweedFS{}
	if err := server.startServer(); err != nil {
		server.Stop()
		return nil, err
	}
	return server, nil
}

func (s *SeaweedFS) startServer() (err error) {
	if s.directory, err = os.MkdirTemp("", "kyma-weed-"); err != nil {
		return err
	}
	portFlags := []string{
		"master.port", "s3.port", "s3.port.iceberg", "volume.port", "filer.port",
		"master.port.grpc", "s3.port.grpc", "volume.port.grpc", "filer.port.grpc",
	}
	if s.ports, err = s.reservePorts(len(portFlags)); err != nil {
		return err
	}
	s.masterAddress = fmt.Sprintf("%s.%d", formatLoopbackAddress(s.ports[0]), s.ports[5])
	s.S3URL = "http://" + formatLoopbackAddress(s.ports[1])
	s.CatalogURL = "http://" + formatLoopbackAddress(s.ports[2])
	s.filerURL = "http://" + formatLoopbackAddress(s.ports[4])
	identities := fmt.Sprintf(`{"identities": [{"name": "kyma", "actions": ["Admin"],
		"credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, AccessKey, SecretKey)
	if err := os.WriteFile(filepath.Join(s.directory, "s3.json"), []byte(identities), 0o600); err != nil {
		return err
	}
	cmd := exec.Command("weed", "server", "-dir="+s.directory, "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
		"-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.minFreeSpace=0",
		"-filer.localSocket="+filepath.Join(s.directory, "filer.sock"),
		"-s3", "-s3.config=s3.json", "-s3.localSocket="+filepath.Join(s.directory, "s3.sock"))
	for i, name := range portFlags {
		cmd.Args = append(cmd.Args, fmt.Sprintf("-%s=%d", name, s.ports[i]))
	}
	mongod.SetParentDeathSignal(cmd)
	s.Client = s3.New(s3.Options{
		BaseEndpoint: &s.S3URL, Region: Region, UsePathStyle: true, RetryMaxAttempts: 1,
		DisableLogOutputChecksumValidationSkipped: true,
		Credentials: credentials.NewStaticCredentialsProvider(AccessKey, SecretKey, ""),
	})
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	return s.startAndWait(cmd, func() error {
		_, createErr := s.Client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: aws.String(Bucket)})
		_, err := s.Client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: aws.String(Bucket), Key: aws.String("ready"), Body: strings.NewReader("ready"),
		})
		if err != nil {
			return errors.Join(createErr, err)
		}
		if err := s.keepEmptyDirectories(Bucket); err != nil {
			return err
		}
		catalogConn, err := net.Dial("tcp", formatLoopbackAddress(s.ports[2]))
		if err != nil {
			return err
		}
		return catalogConn.Close()
	})
}

// AddCatalog creates an empty REST catalog, which a client selects with the property prefix.
func (s *SeaweedFS) AddCatalog(prefix string) error {
	shell := exec.Command("weed", "shell", "-master="+s.masterAddress)
	shell.Dir = s.directory
	shell.Stdin = strings.NewReader("s3tables.bucket -create -account 000000000000 -name " + prefix + "\n")
	if output, err := shell.CombinedOutput(); err != nil || !strings.Contains(string(output), "arn:") {
		return errors.Join(fmt.Errorf("cannot add the catalog %s: %s", prefix, output), err)
	}
	return s.keepEmptyDirectories(prefix)
}

// keepEmptyDirectories disables the job that deletes the empty directories of a bucket every 10 seconds. The job races
// with requests, and it also deletes a namespace of the catalog whose last table was dropped.
func (s *SeaweedFS) keepEmptyDirectories(bucket string) error {
	request, err := http.NewRequest(http.MethodPut, s.filerURL+"/buckets/"+bucket+"?tagging", http.NoBody)
	if err != nil {
		return err
	}
	request.Header.Set("Seaweed-X-Amz-Allow-Empty-Folders", "true")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusAccepted {
		return fmt.Errorf("cannot set an attribute of bucket %s: %s", bucket, response.Status)
	}
	return nil
}

// Properties returns the properties of a warehouse in Bucket.
func (s *SeaweedFS) Properties() map[string]string {
	return map[string]string{
		"s3.endpoint": s.S3URL, "s3.region": Region, "s3.access-key-id": AccessKey, "s3.secret-access-key": SecretKey,
	}
}

// Stop terminates the server and removes its data.
func (s *SeaweedFS) Stop() {
	s.stopWithSignal(os.Kill)
	_ = os.RemoveAll(s.directory)
	for _, port := range s.ports { // SeaweedFS has no flag for the location of these sockets.
		sockets, _ := filepath.Glob(fmt.Sprintf("/tmp/seaweedfs-*-grpc-%d.sock", port))
		for _, socket := range sockets {
			_ = os.Remove(socket)
		}
	}
}
